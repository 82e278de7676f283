// The token of an address that ends in #token=…, and the person whom it names.

export const token = takeToken();
export const person = subject(token);

// It moves to the tab's storage, so that a copied address shares the search and nothing else.
function takeToken() {
  const given = tokenInAddress();
  try {
    if (given !== null) {
      sessionStorage.setItem("nis-token", given);
      history.replaceState(null, "", location.pathname + location.search);
    }
    return sessionStorage.getItem("nis-token");
  } catch {
    return given; // Storage is blocked, so a reload needs it in the address.
  }
}

function tokenInAddress() {
  return new URLSearchParams(location.hash.slice(1)).get("token");
}

// Only the server checks a token. Here its subject keeps two people's choices apart.
function subject(jwt) {
  try {
    const claims = jwt.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    return JSON.parse(atob(claims)).sub ?? null;
  } catch {
    return null;
  }
}

addEventListener("hashchange", () => {
  if (tokenInAddress() !== null) location.reload();
});
