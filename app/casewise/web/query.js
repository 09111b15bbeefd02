// The form for each kind of input: its controls, `read` for what they hold, and `write` to show an example.
import * as api from "./api.js";
import { pictureFrom } from "./cases.js";
import { element, figure, fill } from "./dom.js";

const EXAMPLES = 6;
const submit = () => element("button", { class: "primary" }, "Explain");

function moleculeForm(model) {
  // A textarea, since a molblock has several lines.
  const field = element("textarea", { id: "molecule", rows: 1, spellcheck: "false", autocapitalize: "off", placeholder: model.input.example });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    field.form.requestSubmit();
  });
  return {
    controls: [element("label", { for: "molecule" }, "SMILES, InChI or molblock"), element("div", { class: "row" }, field, submit())],
    read: () => field.value,
    write: (text) => (field.value = text),
    exampleOf: (found) => found.input.canonical,
  };
}

function imageForm(model, ask) {
  const chooser = element("input", { type: "file", id: "picture", class: "unseen" });
  chooser.addEventListener("change", () => {
    if (chooser.files.length) ask(chooser.files[0]);
    chooser.value = "";
  });
  const zone = element(
    "label",
    { class: "drop" },
    chooser,
    element("strong", {}, "Drop a picture here, or choose a file"),
    element("span", { class: "quiet" }, "JPEG, PNG, WebP, TIFF, HEIC or DICOM"),
  );
  for (const type of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop" && event.dataTransfer.files.length) ask(event.dataTransfer.files[0]);
    });
  }
  return { controls: [zone], write() {}, exampleOf: (found) => api.picture(found.picture) };
}

function featuresForm({ input }) {
  const categories = new Map(Object.entries(input.categories));
  const fields = input.columns.map((name, place) =>
    element("input", { autocomplete: "off", list: categories.has(name) && `choices-${place}` }),
  );
  const labelled = input.columns.map((name, place) =>
    element(
      "label",
      {},
      name,
      fields[place],
      categories.has(name) && element("datalist", { id: `choices-${place}` }, categories.get(name).map((value) => element("option", { value }))),
    ),
  );
  return {
    controls: [
      element("div", { class: "fields" }, labelled),
      element("div", { class: "row" }, submit(), element("span", { class: "quiet" }, "A blank field counts as missing.")),
    ],
    read: () => Object.fromEntries(input.columns.map((name, place) => [name, fields[place].value])),
    write: (row) => input.columns.forEach((name, place) => (fields[place].value = row[name] ?? "")),
    exampleOf: (found) => found.input.features,
  };
}

const FORMS = { molecule: moleculeForm, image: imageForm, features: featuresForm };

// Draws the form, and returns a function that offers prototypes as its examples.
export function showForm(form, model, ask) {
  const kind = FORMS[model.input.kind](model, ask);
  const examples = element("div", { class: "examples" });
  fill(form, kind.controls, examples);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (kind.read) ask(kind.read());
  };
  const button = (content, input) => {
    const choose = () => {
      const value = input();
      kind.write(value);
      ask(value);
    };
    return element("button", { type: "button", onclick: choose }, content);
  };
  const caption = (found) => {
    if (model.input.kind === "image") return pictureFrom(api.picture(found.picture), `Example: ${figure(found.label)}`);
    return (/^[0-9]+$/.test(found.id) && Object.values(found.fields)[0]) || found.id;
  };
  return (prototypes) => {
    const usable = prototypes.filter((found) => model.input.kind !== "image" || found.picture).slice(0, EXAMPLES);
    const buttons = usable.map((found) => button(caption(found), () => kind.exampleOf(found)));
    if (!buttons.length && model.input.example) buttons.push(button("an example", () => model.input.example));
    fill(examples, buttons.length > 0 && element("span", { class: "quiet" }, usable.length ? "Or try a known case:" : "Or try"), buttons);
  };
}
