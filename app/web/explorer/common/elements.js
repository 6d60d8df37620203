// The element types, as the service describes them.

let described = {};

export function learnElements({ elements }) {
  described = elements;
}

export function elementNames() {
  return Object.keys(described);
}

/** A name that is no type of its own, such as `usize`, stands for the kernel's address type. */
export function elementOf(name, manifest) {
  return Object.hasOwn(described, name) ? { name, ...described[name] } : elementOf(manifest.address_type);
}
