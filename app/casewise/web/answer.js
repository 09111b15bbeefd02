import * as api from "./api.js";
import { caseGrid, featureList, MEANINGS, pictureFrom, tags } from "./cases.js";
import { element, figure, firstOf, largestFirst, percent, section, span, track } from "./dom.js";

const BARS_SHOWN = 6;
const NEIGHBOURS_SHOWN = 12;

function bars(values, { text, chosen, noun }) {
  const low = Math.min(0, ...Object.values(values));
  const high = Math.max(...Object.values(values), text === percent ? 1 : 0);
  const at = (value) => (value - low) / (high - low || 1);
  const bar = ([name, value]) =>
    element(
      "li",
      {},
      element("span", {}, name),
      track(span(chosen(name) ? "fill" : "fill faint", at(Math.min(0, value)), at(Math.max(0, value)))),
      element("span", { class: "number" }, text(value)),
    );
  const shown = largestFirst(values).filter(([, value], place) => text !== percent || value > 0 || place < 3);
  return firstOf(element("ul", { class: "bars" }), shown, BARS_SHOWN, bar, noun);
}

function queryPane(answer, input) {
  const { features, canonical, format, width, height } = answer.input;
  return element(
    "div",
    { class: "query" },
    element("h3", {}, "Your input"),
    features ? featureList(features) : pictureFrom(api.depict(answer.model, input), "Your input, as the model read it"),
    !features && element("p", { class: "quiet" }, canonical ?? `${format}, ${width} × ${height}`),
  );
}

function intervalOf({ prediction, neighbors }) {
  const { value, interval, coverage } = prediction;
  if (!interval) return [];
  const all = [...interval, ...neighbors.map((found) => found.label)];
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const at = (number) => (number - low) / (high - low || 1);
  const heaviest = Math.max(...neighbors.map((found) => found.weight));
  const dots = neighbors.map(({ label, weight }) => {
    const dot = span("dot", at(label), at(label));
    dot.style.setProperty("--radius", `${1 + 6 * Math.sqrt(weight / heaviest)}px`);
    return dot;
  });
  return [
    element("p", {}, `${percent(coverage)} interval: `, element("b", {}, interval.map(figure).join(" to "))),
    element("div", { class: "range" }, track(span("fill faint", ...interval.map(at)), ...dots, span("needle", at(value), at(value)))),
    element("p", { class: "ends quiet" }, element("span", {}, figure(low)), "dots: cases, by weight", element("span", {}, figure(high))),
  ];
}

function classesOf({ value, probabilities, set, coverage, screening }) {
  const others = set?.filter((name) => name !== value) ?? [];
  const listed = others.slice(0, 5).join(", ") + (others.length > 5 ? ` and ${others.length - 5} more` : "");
  return [
    ...bars(probabilities, { text: percent, chosen: (name) => name === value, noun: "classes" }),
    set && element("p", {}, others.length ? `Also possible, at ${percent(coverage)} coverage: ${listed}.` : `No other class is in the ${percent(coverage)} set.`),
    screening &&
      element(
        "p",
        { class: screening.flagged ? "flag" : "quiet" },
        `${screening.flagged ? "Flagged" : "Not flagged"} for ${screening.positive}: ${percent(screening.probability)} of the vote, `,
        `against a threshold of ${percent(screening.threshold)}.`,
      ),
  ];
}

function predictionPane(answer, model) {
  const { prediction, trust } = answer;
  return element(
    "div",
    {},
    element("h3", {}, `Predicted ${model.label.columns[0]}`),
    element("p", { class: "verdict" }, figure(prediction.value)),
    prediction.probabilities ? classesOf(prediction) : intervalOf(answer),
    trust?.familiar && element("p", { class: "quiet" }, "This input is like the cases that the model knows."),
  );
}

function explanationPane({ explanation }) {
  let content = [element("p", { class: "quiet" }, "None of the similar cases has an explanation.")];
  if (explanation?.probabilities) {
    const named = [explanation.value].flat();
    content = [
      named.length ? tags(named) : element("p", { class: "quiet" }, "No tag is common enough to report."),
      ...bars(explanation.probabilities, { text: percent, chosen: (name) => named.includes(name), noun: "reasons" }),
    ];
  } else if (explanation) {
    content = bars(explanation.value, { text: figure, chosen: () => true, noun: "scores" });
  }
  return element("div", { class: "why" }, element("h3", {}, "Explanation"), content);
}

export function answerView(answer, model, input) {
  const grid = (cases, more) => caseGrid(cases, model, { query: answer.input.features, ...more });
  const shownElsewhere = ["notice", "unfamiliar", "flagged"];
  const contrast = model.label.classes ? "The nearest case of another class." : "The nearest with a clearly other value.";
  return [
    answer.trust?.familiar === false &&
      element(
        "p",
        { class: "alert" },
        element("strong", {}, "This input is unfamiliar. "),
        "It is unlike the cases that the model learnt from, so do not rely on the answer, however sure it looks.",
      ),
    ...answer.warnings.filter(({ code }) => !shownElsewhere.includes(code)).map(({ message }) => element("p", { class: "note" }, message)),
    element(
      "section",
      { class: "panel result", "aria-label": "Answer", tabindex: "-1" },
      element("div", { class: "panes" }, queryPane(answer, input), predictionPane(answer, model), model.explanation && explanationPane(answer)),
      element("p", { class: "summary" }, answer.summary),
    ),
    section(
      "The evidence",
      "The answer is the weighted vote of these past cases, and nothing else. If they do not look like your input, doubt it.",
      grid(answer.neighbors, { first: NEIGHBOURS_SHOWN, noun: "cases" }),
    ),
    element(
      "div",
      { class: "context" },
      answer.contrast && section("Contrast", contrast, grid([answer.contrast])),
      section("Nearest prototypes", MEANINGS.prototypes, grid(answer.prototypes)),
      answer.criticisms.length > 0 && section("Nearest criticisms", MEANINGS.criticisms, grid(answer.criticisms)),
    ),
  ];
}
