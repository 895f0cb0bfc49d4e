// Keys, uploads and the parts of a page that come later. The server holds all state, so any page may be reloaded.

const UNREACHABLE = "The app did not answer, so this may not be saved. Check the connection and try again.";
const FILES_PER_REQUEST = 20;
const BYTES_PER_REQUEST = 64 * 2 ** 20;

const find = (selector) => document.querySelector(selector);
let leaving = false; // A form is on its way, so further clicks and keys belong to a page that is going.

function say(message, failed = false) {
  const alert = find("#alert");
  Object.assign(alert, { textContent: message, hidden: !message, className: failed ? "failed" : "" });
}

// The address that the server sends us to next. A refusal is thrown as an error with the server's words.
async function post(address, body) {
  const reply = await fetch(address, { method: "POST", body }).catch(() => null);
  if (reply?.ok) return reply.url;
  throw new Error((await reply?.json().catch(() => null))?.error ?? UNREACHABLE);
}

function setLeaving(now) {
  leaving = now;
  document.body.ariaBusy = now;
}

// Forms are sent from here, so that the page and what was typed on it outlast a failure.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || form.getAttribute("action") === "logout") return;
  event.preventDefault();
  if (leaving) return;
  setLeaving(true);
  say(event.submitter?.dataset.wait ?? "");
  try {
    await uploads;
    location.assign(await post(form.getAttribute("action"), new URLSearchParams(new FormData(form, event.submitter))));
  } catch (error) {
    setLeaving(false);
    say(error.message, true);
  }
});

// A page that the browser kept for its Back button may show a meme as it no longer is.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input[type=text]");
  if (event.key === "Escape") {
    say("");
    if (typing) event.target.blur();
  }
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) find("#correct")?.click();
  if (typing || leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = find(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("textarea, summary")) control.focus();
  if (control.matches("a")) setLeaving(true);
  control.click();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
  if (target.matches("[data-explain]")) showReasons(target.value);
  if (target.matches("[type=file]")) {
    add([...target.files]);
    target.value = "";
  }
});

// Uploads

let uploads = Promise.resolve();
let unsent = 0;

function* batchesOf(files) {
  let batch = [];
  for (const file of files) {
    const bytes = batch.reduce((sum, each) => sum + each.size, file.size);
    if (batch.length === FILES_PER_REQUEST || (batch.length && bytes > BYTES_PER_REQUEST)) {
      yield batch;
      batch = [];
    }
    batch.push(file);
  }
  yield batch;
}

// A batch that fails is sent again file by file, so that one bad file costs only itself.
async function send(batch, failures) {
  const body = new FormData();
  for (const file of batch) body.append("files", file);
  try {
    return await post("memes", body);
  } catch (error) {
    if (batch.length === 1) failures.push(`${batch[0].name}: ${error.message}`);
    else for (const file of batch) await send([file], failures);
  }
}

function add(files) {
  if (!files.length) return;
  unsent += files.length;
  uploads = uploads.then(async () => {
    const failures = [];
    let address;
    for (const batch of batchesOf(files)) {
      say(`Adding memes: ${unsent} to go…`);
      address = await send(batch, failures);
      unsent -= batch.length;
      refresh();
    }
    const count = files.length - failures.length;
    const added = `Added ${count} meme${count === 1 ? "" : "s"} to the queue.`;
    if (failures.length) return say(`${added} Not added: ${failures.length}, such as ${failures[0]}`, true);
    const edited = find("#text") && find("#text").value !== find("#text").defaultValue;
    if (files.length === 1 && !unsent && !edited && !leaving) return location.assign(address);
    say(added);
    setTimeout(() => find("#alert").textContent === added && say(""), 3000);
  });
}

addEventListener("beforeunload", (event) => unsent && event.preventDefault());
document.addEventListener("paste", (event) => add([...event.clipboardData.files]));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") add([...event.dataTransfer.files]);
  });
}

// Parts that follow the server

let timer;
let newest = 0;

async function refresh() {
  if (!find("[data-live]")) return;
  const own = ++newest;
  const html = document.hidden ? null : await fetch(location).then((reply) => reply.ok && reply.text(), () => null);
  if (own !== newest) return;
  const fresh = new DOMParser().parseFromString(html || "", "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
    part.replaceWith(next);
    if (focused) next.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  refreshSoon();
}

function refreshSoon() {
  clearTimeout(timer);
  timer = setTimeout(refresh, find("[data-busy]") ? 1000 : 5000);
}

let finding;

async function showReasons(label) {
  const reasons = find("#reasons");
  finding?.abort();
  const { signal } = (finding = new AbortController());
  try {
    const reply = await fetch(`${reasons.dataset.from}?${new URLSearchParams({ label })}`, { signal });
    if (!reply.ok) throw new Error((await reply.json()).error);
    reasons.innerHTML = await reply.text();
    const regions = reasons.querySelector("template");
    if (regions) {
      find("#overlay").replaceChildren(regions.content);
      find("#colouring").hidden = false;
    }
  } catch (error) {
    if (signal.aborted) return;
    (reasons.querySelector(".finding") ?? reasons).textContent = `The reasons could not be had (${error.message}).`;
  }
}

addEventListener("pagehide", () => finding?.abort());
if (find("#reasons")) showReasons(find("#reasons").dataset.label);
refreshSoon();
