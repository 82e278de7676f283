FROM python:3.12-slim

COPY pyproject.toml requirements.txt README.md LICENSE /source/
COPY data /source/data
COPY nis_jax /source/nis_jax
RUN pip install --no-cache-dir --constraint /source/requirements.txt /source \
    && rm -r /source \
    && install -d -o 10001 /var/lib/nis

USER 10001
ENV XDG_CACHE_HOME=/var/lib/nis/cache
VOLUME /var/lib/nis
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]

ENTRYPOINT ["nis", "serve", "--host", "0.0.0.0", "--state", "/var/lib/nis/state"]
