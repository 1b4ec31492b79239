// Talking to the server, and a few helpers for the page. Users' text only ever enters it as text nodes.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => Array.from(document.querySelectorAll(selector));

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function swatch(colour) {
  const element = make("i", { className: "swatch" });
  element.style.background = colour;
  return element;
}

const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const figure = (value) => (value === null ? "–" : value >= 100 ? value.toFixed(0) : value >= 1 ? value.toFixed(1) : value.toPrecision(2));

/** The HTTP statuses that the page tells apart. */
const [NO_ANSWER, FORBIDDEN, STALE, NOT_SAVED] = [0, 403, 409, 507];

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Return the server's answer, as JSON or else as bytes. Anything else throws a `Refusal`. */
async function ask(path, posted, method = posted ? "POST" : "GET") {
  let response, content;
  try {
    response = await fetch(path, { method, body: posted && JSON.stringify(posted) });
    const isJson = response.headers.get("content-type") === "application/json";
    content = await (isJson ? response.json() : response.arrayBuffer());
  } catch {
    throw new Refusal(NO_ANSWER, "the server does not answer.");
  }
  if (response.status === FORBIDDEN) throw new Refusal(NO_ANSWER, "this address is of a review that has ended.");
  if (!response.ok) throw new Refusal(response.status, content.error ?? "the server failed. See its terminal.");
  return content;
}

let unfinished = 0;

/** Mark the page as busy until a promise is settled, and pass it on. */
function busyWith(promise) {
  document.body.ariaBusy = ++unfinished > 0;
  return promise.finally(() => (document.body.ariaBusy = --unfinished > 0));
}

const nextFrame = () => new Promise(requestAnimationFrame);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
