// Connects the calculator's form to predict.js. Text only ever enters the page as textContent.

const model = JSON.parse(document.getElementById("model").textContent);
const predict = predictor(model);
const form = document.getElementById("calculator-form");
const fields = [...form.querySelectorAll("input, select")];
const message = document.getElementById("calculator-message");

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

function cautions(results, values) {
  const beyond = fields.filter(
    ({ dataset }, at) => values[at] < Number(dataset.low) || values[at] > Number(dataset.high),
  );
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

function update() {
  const values = fields.map((field) => (field.value === "" ? NaN : Number(field.value)));
  let faulty = fields.filter((_, at) => !Number.isFinite(values[at]));
  let results = [];
  try {
    if (faulty.length) throw new NoPrediction(`Enter a number for ${names(faulty)}.`);
    results = predict(values);
    message.textContent = cautions(results, values);
  } catch (error) {
    if (!(error instanceof NoPrediction)) throw error;
    faulty = [...faulty, ...error.inputs.map((at) => fields[at])];
    message.textContent = error.message;
  }
  for (const field of fields) field.setAttribute("aria-invalid", faulty.includes(field));
  for (const row of document.querySelectorAll(".result")) {
    showResult(row, results[Number(row.dataset.at)]);
  }
}

form.addEventListener("input", update);
form.addEventListener("change", update);
form.addEventListener("submit", (event) => event.preventDefault());
// A browser restores a form's values after scripts have run, when the reader comes back to it.
window.addEventListener("pageshow", update);
update();
