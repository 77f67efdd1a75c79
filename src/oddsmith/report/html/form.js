// Connects the calculator's form to predict.js. Text only ever enters the page as textContent.

const model = JSON.parse(document.getElementById("model").textContent);
const predict = predictor(model);
const form = document.getElementById("calculator-form");
const fields = [...form.querySelectorAll("input, select")];
const message = document.getElementById("calculator-message");
const answer = document.querySelector(".answer");

const NUMBER = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i;
const THOUSANDS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const writesDecimalComma = (0.5).toLocaleString(navigator.language).includes(",");

// Either decimal mark is read. What could be two numbers, or is none, is refused.
function numberIn(field) {
  const text = field.value.trim().replace("−", "-");
  if (field.tagName === "SELECT") return Number(text);
  const refusal = (reason) => new NoPrediction(reason, [Number(field.dataset.at)]);
  const [name, decimal] = [field.dataset.name, text.replace(",", ".")];
  if (!text) throw refusal(`Enter a number for ${name}.`);
  if (!NUMBER.test(text) || !Number.isFinite(Number(decimal))) {
    throw refusal(`“${text}” is not a number. Enter one number for ${name}, such as ${field.defaultValue}.`);
  }
  const mayGroup = text.includes(",") || (writesDecimalComma && text !== field.defaultValue);
  if (mayGroup && THOUSANDS.test(text)) {
    const whole = decimal.replace(".", "");
    throw refusal(`“${text}” can be read in two ways. For ${name}, enter ${whole} or ${decimal}0.`);
  }
  return Number(decimal);
}

function percent(share, { isDecided }) {
  if (isDecided && (share === 0 || share === 1)) return `${100 * share}%`;
  if (share < 1e-5) return "<0.001%";
  if (share > 0.999) return ">99.9%";
  return `${share < 0.01 ? (100 * share).toPrecision(2) : (100 * share).toFixed(1)}%`;
}

// Enough digits to tell the ends of the interval apart.
function amount(value, { low, high }) {
  const extra = Math.ceil(Math.log10(Math.abs(value) / (high - low))) + 2;
  const digits = Number.isFinite(extra) ? Math.min(12, Math.max(4, extra)) : 6;
  const style = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
  return value.toLocaleString("en", style);
}

function showResult(row, result) {
  const spell = (value) => (model.isLinear ? amount : percent)(value, result);
  const hasInterval = result?.low !== undefined;
  for (const key of ["value", "low", "high"]) row.dataset[key] = result?.[key] ?? "";
  row.querySelector(".value").textContent = result ? spell(result.value) : "–";
  row.querySelector(".interval").hidden = !hasInterval;
  row.querySelector(".ends").textContent = hasInterval
    ? `${spell(result.low)} to ${spell(result.high)}`
    : "";
  const gauge = row.querySelector(".gauge");
  if (!gauge) return;
  gauge.hidden = !result;
  for (const key of ["value", "low", "high"]) {
    gauge.style.setProperty(`--${key}`, `${100 * (result?.[key] ?? result?.value ?? 0)}%`);
  }
}

const names = (some) => some.map((field) => field.dataset.name).join(", ");

const outOfRange = (values) =>
  fields.filter(({ dataset: { at, low, high } }) => values[at] < Number(low) || values[at] > Number(high));

function cautions(results, values) {
  const beyond = outOfRange(values);
  const found = [];
  if (beyond.length) {
    found.push(`Outside the range of the training rows: ${names(beyond)}. This is extrapolation.`);
  }
  if (results[0].isDecided) {
    found.push(
      "The training rows were separated here, which gives exactly 0 or 100% and no interval. " +
        "That is overconfident.",
    );
  }
  return found.join(" ");
}

// On a narrow screen the answer stays at the top, over whatever scrolls under it.
function uncoverFocus() {
  if (!fields.includes(document.activeElement)) return;
  const [box, label] = [answer, document.activeElement.parentElement].map((each) => each.getBoundingClientRect());
  if (label.right > box.left && label.top < box.bottom) window.scrollBy(0, label.top - box.bottom - 8);
}

function update() {
  const values = [...model.typical];
  const refusals = [];
  const attempt = (action) => {
    try {
      return action();
    } catch (error) {
      if (!(error instanceof NoPrediction)) throw error;
      refusals.push(error);
    }
  };
  for (const field of fields) values[field.dataset.at] = attempt(() => numberIn(field));
  const isRead = refusals.length === 0;
  const results = (isRead && attempt(() => predict(values))) || [];
  const blamed = refusals.flatMap((refusal) => refusal.inputs);
  let faulty = fields.filter((field) => blamed.includes(Number(field.dataset.at)));
  if (refusals.length && !faulty.length) faulty = outOfRange(values);
  const said = refusals.map((refusal) => refusal.message);
  if (isRead && faulty.length) said.push(`Check ${names(faulty)}.`);
  message.textContent = said.length ? said.join(" ") : cautions(results, values);
  for (const field of fields) field.setAttribute("aria-invalid", faulty.includes(field));
  for (const row of document.querySelectorAll(".result")) {
    showResult(row, results[Number(row.dataset.at)]);
  }
  // A drop-down cannot wrap, so a long level is written out under it.
  for (const note of form.querySelectorAll(".chosen")) {
    note.textContent = note.previousElementSibling.selectedOptions[0].textContent;
  }
  uncoverFocus();
}

form.addEventListener("focusin", () => requestAnimationFrame(uncoverFocus));
form.addEventListener("input", update);
form.addEventListener("change", update);
form.addEventListener("submit", (event) => event.preventDefault());
// A browser restores a form's values after scripts have run, when the reader comes back to it.
window.addEventListener("pageshow", update);
update();
