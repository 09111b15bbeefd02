// The public API. URLs are relative, so the page also works behind a path prefix.
const KEY = "casewise-key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

async function call(url, options = {}) {
  const headers = { ...options.headers, ...(hasKey() && { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` }) };
  let response;
  try {
    response = await fetch(url.replace(/^\//, ""), { ...options, headers });
  } catch {
    throw new Error("The server cannot be reached. Check that it is running, then try again.");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `The server could not answer (status ${response.status}).`);
}

export function route(model, path, query = {}) {
  return `v1/models/${encodeURIComponent(model.name)}/${path}?${new URLSearchParams({ version: model.version, ...query })}`;
}

function post(url, input, asJson) {
  if (input instanceof Blob) {
    const body = new FormData();
    body.append("file", input, "picture");
    return call(url, { method: "POST", body });
  }
  return call(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(asJson) });
}

const json = async (url) => (await call(url)).json();
export const access = async () => (await json("v1/access")).access;
export const models = () => json("v1/models");
export const describe = ({ name, version }) => json(`v1/models/${encodeURIComponent(name)}?version=${version}`);
export const gallery = (model, label) => json(route(model, "prototypes", label == null ? {} : { label }));
export const report = async (model) => (await call(route(model, "report"))).text();
export const picture = async (url) => (await call(url)).blob();
export const depict = async (model, input) => (await post(route(model, "depict"), input, { input })).blob();

// As a batch of one, so that a slip in typing is an answer to show and not a failed request.
export async function explain(model, input) {
  const url = `v1/models/${encodeURIComponent(model.name)}/explain/batch`;
  const [result] = (await (await post(url, input, { inputs: [input] })).json()).results;
  if (result.error) throw new Error(result.error.message);
  return result;
}
