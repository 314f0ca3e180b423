// The fields for a template's values.

import { field, h } from "../common/dom.js";

const EXAMPLES = { date: "2031-01-31", period: "2031, or last month", boolean: "true or false" };

/** Reads a template's parameters from its braces, and from a description such as "year: integer". */
export function parametersIn(question, description = "") {
  const types = new Map(description.split(", ").map((part) => part.split(": ")));
  const names = new Set([...question.matchAll(/\{([^{}\s]+)\}/g)].map((match) => match[1]));
  return [...names].map((name) => {
    const type = types.get(name) ?? "";
    return { name, kind: type.replace("list of ", ""), is_list: type.startsWith("list of ") };
  });
}

export function valuesForm(parameters, values, ask) {
  const fields = parameters.map(({ name, kind, is_list: takesList }, place) => {
    const isList = takesList || Array.isArray(values[place]);
    const text = [values[place] ?? []].flat().join("; ");
    const input = h("input", { required: true, value: text, placeholder: isList ? "one; another" : EXAMPLES[kind] });
    const read = () => (isList ? input.value.split(";").map((item) => item.trim()).filter(Boolean) : input.value.trim());
    return { element: field(name.replaceAll("_", " "), input), read };
  });
  function onsubmit(event) {
    event.preventDefault();
    ask(fields.map(({ read }) => read()));
  }
  return h("form", { class: "filters", onsubmit },
    fields.map(({ element }) => element), h("button", { type: "submit" }, "Ask with these values"));
}
