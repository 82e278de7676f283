export function byId(id) {
  return document.getElementById(id);
}

// A child that is a string becomes text, never markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function columnInWords(column) {
  return column.replaceAll("_", " ");
}
