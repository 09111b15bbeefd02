import { answerView } from "./answer.js";
import * as api from "./api.js";
import { caseGrid, MEANINGS } from "./cases.js";
import { byId, element, fill, section } from "./dom.js";
import { showForm } from "./query.js";

let model;
let seesCases = false;
let latest = 0;

// Shows a failure in words. Work is told whether it is still wanted, so that a slow reply never replaces a newer one.
async function attempt(work) {
  const turn = ++latest;
  const wanted = () => turn === latest;
  byId("error").hidden = true;
  document.body.setAttribute("aria-busy", "true");
  try {
    await work(wanted);
  } catch (error) {
    if (wanted()) fill(byId("error"), error.message).hidden = false;
  } finally {
    if (wanted()) document.body.removeAttribute("aria-busy");
  }
}

function ask(pending) {
  fill(byId("answer"));
  return attempt(async (wanted) => {
    const input = await pending;
    const answer = await api.explain(model, input);
    if (!wanted()) return;
    if (answer.model.version !== model.version) describe(Object.assign(model, await api.describe(answer.model)));
    fill(byId("answer"), answerView(answer, model, input));
    fill(byId("status"), answer.summary);
  });
}

function browse(label) {
  return attempt(async (wanted) => {
    const { prototypes, criticisms } = await api.gallery(model, label);
    if (!wanted()) return;
    fill(
      byId("gallery"),
      section("Prototypes", MEANINGS.prototypes, caseGrid(prototypes, model)),
      criticisms.length > 0 && section("Criticisms", MEANINGS.criticisms, caseGrid(criticisms, model)),
    );
  });
}

function showView(browsing) {
  byId("show-ask").setAttribute("aria-pressed", !browsing);
  byId("show-browse").setAttribute("aria-pressed", browsing);
  byId("query").hidden = byId("answer").hidden = browsing;
  byId("browse").hidden = !browsing;
  byId("error").hidden = true;
  if (!browsing) return;
  const choices = element("select", { onchange: () => browse(choices.value) }, model.scopes.map((value) => element("option", { value }, value)));
  fill(byId("browse"), element("label", { class: "panel row" }, model.label.columns[0], choices), element("div", { id: "gallery" }));
  browse(choices.value);
}

function describe({ name, version, label, counts, notice }) {
  const cases = counts.train.toLocaleString("en");
  fill(byId("about"), element("b", {}, name), ` (version ${version}) predicts ${label.columns[0]} from ${cases} past cases.`);
  fill(byId("notice"), notice).hidden = !notice;
  byId("report").href = api.route({ name, version }, "report");
}

async function choose(chosen) {
  model = chosen;
  history.replaceState(null, "", `#${model.name}`);
  describe(model);
  fill(byId("answer"));
  showView(false);
  const offer = showForm(byId("query"), model, ask);
  offer(seesCases ? (await api.gallery(model)).prototypes : []);
}

async function start() {
  const access = await api.access();
  const refused = access === "none" && api.hasKey();
  if (refused) api.forgetKey();
  byId("unlock").hidden = access !== "none";
  byId("forget").hidden = !api.hasKey();
  if (access === "none") {
    byId("key").focus();
    if (refused) throw new Error("That key was not accepted.");
    return;
  }
  const { models, problems } = await api.models();
  if (!models.length) throw new Error(problems[0]?.error.message ?? "This server has no models yet. Train one into its store, then reload.");
  seesCases = access === "full";
  byId("picker").hidden = byId("workspace").hidden = false;
  byId("report").hidden = byId("views").hidden = !seesCases;
  const picker = fill(byId("model"), models.map(({ name }) => element("option", {}, name)));
  picker.selectedIndex = Math.max(0, models.findIndex(({ name }) => `#${name}` === location.hash));
  picker.onchange = () => attempt(() => choose(models[picker.selectedIndex]));
  await choose(models[picker.selectedIndex]);
}

// A link cannot send the key, so the report is fetched and put in a new tab. That tab inherits this page's
// policy, which refuses <style>, so the styles are handed over as a sheet.
function openKeyedReport(event) {
  if (!api.hasKey()) return;
  event.preventDefault();
  const tab = window.open("");
  attempt(async () => {
    if (!tab) throw new Error("The browser blocked the report's tab. Allow pop-ups for this page.");
    const page = await api.report(model).catch((error) => {
      tab.close();
      throw error;
    });
    const [style, css] = page.match(/<style>(.*?)<\/style>/s);
    tab.document.write(page.replace(style, ""));
    tab.document.close();
    const sheet = new tab.CSSStyleSheet();
    sheet.replaceSync(css);
    tab.document.adoptedStyleSheets = [sheet];
  });
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setKey(byId("key").value.trim().replace(/[^ -~]/g, "?")); // a header can only carry ASCII
  byId("key").value = "";
  attempt(start);
});
byId("forget").addEventListener("click", () => {
  api.forgetKey();
  location.reload();
});
byId("report").addEventListener("click", openKeyedReport);
byId("show-ask").addEventListener("click", () => showView(false));
byId("show-browse").addEventListener("click", () => showView(true));
attempt(start);
