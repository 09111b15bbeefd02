import * as api from "./api.js";
import { element, figure, firstOf, largestFirst, percent, span, track } from "./dom.js";

const FEATURES_SHOWN = 10;

export const MEANINGS = {
  prototypes: "Typical cases: a few that together stand for many.",
  criticisms: "Cases where the prototypes misdescribe the data: a kind that they miss, or one that they overstate.",
};

// Fetched by script, since an <img> cannot send the API key. A data URL also keeps an SVG out of this origin.
export function pictureFrom(fetched, description) {
  const image = element("img", { alt: description });
  const reader = new FileReader();
  reader.addEventListener("load", () => (image.src = reader.result));
  fetched.then(
    (blob) => reader.readAsDataURL(blob),
    () => image.replaceWith(element("p", { class: "quiet" }, "The picture could not be loaded.")),
  );
  return image;
}

export const tags = (names) => element("ul", { class: "tags" }, names.map((name) => element("li", {}, name)));

// With a query, the features that differ from it come first, and stand out.
export function featureList(features, query, most = Infinity) {
  const differs = (name) => Boolean(query) && query[name] !== features[name];
  const names = Object.keys(features);
  if (names.length > most) names.sort((a, b) => differs(b) - differs(a));
  const pairs = names.slice(0, most).flatMap((name) => [
    element("dt", {}, name),
    element("dd", { class: differs(name) && "differs" }, String(features[name] ?? "missing")),
  ]);
  return element("dl", {}, pairs);
}

function reasonOf({ explanation }, model) {
  if (!model.explanation) return null;
  if (explanation === null) return element("p", { class: "quiet" }, "No explanation recorded");
  if (typeof explanation === "string") return tags([explanation]);
  if (Array.isArray(explanation)) return explanation.length ? tags(explanation) : element("p", { class: "quiet" }, "No tags");
  return tags(largestFirst(explanation).slice(0, 3).map(([name, score]) => `${name} ${figure(score)}`));
}

function card(found, model, query, heaviest) {
  const fields = Object.entries(found.fields ?? {}).filter(([, text]) => text);
  const facts = [
    found.distance != null && `distance ${found.distance.toFixed(2)}`,
    found.similarity != null && `Tanimoto ${found.similarity.toFixed(2)}`,
    found.witness != null && (found.witness > 0 ? "a missed kind" : "an overstated kind"),
  ];
  return element(
    "li",
    { class: "case" },
    found.picture && pictureFrom(api.picture(found.picture), `Case ${found.id}`),
    found.input?.features && featureList(found.input.features, query, FEATURES_SHOWN),
    element(
      "div",
      {},
      found.weight != null &&
        element("p", { class: "weight" }, track(span("fill", 0, found.weight / heaviest)), `${percent(found.weight)} of vote`),
      element("p", {}, element("strong", {}, figure(found.label)), typeof found.label === "number" && ` ${model.label.columns[0]}`),
      reasonOf(found, model),
      found.id && element("p", { class: "name" }, /^[0-9]+$/.test(found.id) ? `case ${found.id}` : found.id),
      ...fields.map(([column, text]) => element("p", {}, fields.length > 1 ? `${column}: ${text}` : text)),
      element("p", { class: "quiet" }, facts.filter(Boolean).map((fact) => element("span", {}, fact))),
    ),
  );
}

export function caseGrid(cases, model, { query, first = Infinity, noun } = {}) {
  const heaviest = Math.max(...cases.map((found) => found.weight ?? 0));
  return firstOf(element("ul", { class: "cases" }), cases, first, (found) => card(found, model, query, heaviest), noun);
}
