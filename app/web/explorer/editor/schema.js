// Finds the part of the service's JSON Schema that describes a place in a kernel.

import { child } from "../kernel/syntax.js";

export class Schemas {
  #byName;

  constructor(byName) {
    this.#byName = byName;
  }

  named(reference) {
    return this.#byName[reference.split("/").pop()];
  }

  /** Each schema that the value at `path` may have. One that a reference led to has its `name`. */
  at(tree, path) {
    let node = tree;
    let choices = this.choices({ $ref: "Kernel" }, node);
    for (const step of path) {
      node = child(node, step);
      const members = choices.map((schema) => (typeof step === "number" ? schema.items : schema.properties?.[step]));
      choices = members.filter(Boolean).flatMap((member) => this.choices(member, node));
    }
    return choices;
  }

  /** Follows references and unions. A union that the node has not yet settled stays whole. */
  choices(schema, node) {
    if (schema.$ref) return this.choices({ ...this.named(schema.$ref), name: schema.$ref.split("/").pop() }, node);
    if (schema.discriminator) {
      const { propertyName, mapping } = schema.discriminator;
      const tag = child(node, propertyName)?.value;
      const settled = Object.hasOwn(mapping, tag) && this.named(mapping[tag]);
      return [{ ...settled, properties: { ...settled.properties, [propertyName]: { tags: mapping } } }];
    }
    return [schema, ...(schema.anyOf ?? schema.oneOf ?? []).flatMap((member) => this.choices(member, node))];
  }
}
