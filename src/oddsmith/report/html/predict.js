// Predicts one row from the plain data that calculator.py writes. Nothing here touches the page.

class NoPrediction extends Error {
  constructor(message, inputs = []) {
    super(message);
    this.inputs = inputs;
  }
}

// The tolerances of model/prediction.py and inference/prediction_intervals.py.
const TIE = 1e-6;
const SEPARATION_TOLERANCE = 1e-8;
const DEPENDENCY_TOLERANCE = 1e-10;

const FUNCTIONS = {
  log: Math.log,
  log2: Math.log2,
  log10: Math.log10,
  log1p: Math.log1p,
  exp: Math.exp,
  sqrt: Math.sqrt,
  abs: Math.abs,
  "-": (x) => -x,
  "!": (x) => x === 0,
};

const OPERATORS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "**": (a, b) => a ** b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "&": (a, b) => a !== 0 && b !== 0,
  "|": (a, b) => a !== 0 || b !== 0,
};

function evaluate(node, values) {
  if ("input" in node) return values[node.input];
  if ("constant" in node) return Number(node.constant);
  const operands = node.operands.map((operand) => evaluate(operand, values));
  if (operands.some(Number.isNaN)) return NaN;
  if (node.function) return Number(FUNCTIONS[node.function](operands[0]));
  if (node.breaks) {
    const isPast = ([at, closesBelow]) => (closesBelow ? operands[0] > at : operands[0] >= at);
    return Number.isFinite(operands[0]) ? node.breaks.filter(isPast).length : NaN;
  }
  if (node.equalPairs) {
    const isEqual = node.equalPairs.some(([a, b]) => a === operands[0] && b === operands[1]);
    return Number(isEqual === (node.operators[0] === "=="));
  }
  return operands.reduce((a, b, at) => Number(OPERATORS[node.operators[at - 1]](a, b)));
}

// A part's value as its columns. A factor has one for every level.
const COLUMNS = {
  number: (part, x) => [x],
  factor: (part, x) => (part.codes.includes(x) ? part.codes.map((code) => +(code === x)) : [NaN]),
  powers: (part, x) => Array.from({ length: part.degree }, (_, k) => x ** (k + 1)),
  polynomial({ centre, means, norms }, x) {
    let [before, last] = [0, 1 / norms[0]];
    return means.map((mean, k) => {
      [before, last] = [last, ((x - centre - mean) * last - norms[k] * before) / norms[k + 1]];
      return last;
    });
  },
  spline({ pieces }, x) {
    const { origin, columns } = pieces.filter((piece) => piece.origin <= x).pop() ?? pieces[0];
    return columns.map((terms) => terms.reduceRight((sum, term) => sum * (x - origin) + term));
  },
};

function columnsOf(part, values) {
  const columns = COLUMNS[part.kind](part, evaluate(part.value, values));
  if (columns.every(Number.isFinite)) return columns;
  const fault = part.kind === "factor" ? "never had this value" : "cannot be computed here";
  throw new NoPrediction(`No prediction: ${part.name} ${fault}.`, part.inputs);
}

function designRow(model, values) {
  const parts = model.parts.map((part) => columnsOf(part, values));
  const row = new Float64Array(model.columns);
  if (model.intercept) row[0] = 1;
  for (const group of model.groups) {
    let products = [1];
    for (const { part, leftOut } of group.parts) {
      const own = parts[part].filter((_, at) => at !== leftOut);
      products = own.flatMap((value) => products.map((product) => product * value));
    }
    row.set(products, group.start);
  }
  return row;
}

function inputsOf(model, column) {
  const group = model.groups.filter(({ start }) => start <= column).pop();
  return group?.parts.flatMap(({ part }) => model.parts[part].inputs) ?? [];
}

function unpacked(packed) {
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed.bytes), (character) => character.charCodeAt(0));
  const numbers = new Float64Array(bytes.buffer);
  const width = numbers.length / packed.rows;
  return Array.from({ length: packed.rows }, (_, at) => numbers.slice(at * width, ++at * width));
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const dot = (a, b) => a.reduce((total, value, at) => total + value * b[at], 0);
const expit = (x) => 1 / (1 + Math.exp(-x));

// Whether a sparse combination of the row's columns is more than rounding.
function departs(combination, row, tolerance) {
  const terms = combination.map(([at, factor]) => factor * row[at]);
  return Math.abs(sum(terms)) > tolerance * sum(terms.map(Math.abs));
}

function softmax(scores) {
  const top = Math.max(...scores);
  const odds = scores.map((score) => Math.exp(score - top));
  const total = sum(odds);
  return { shares: odds.map((value) => value / total), logTotal: top + Math.log(total) };
}

// Returns a function from the inputs' values to a result for each class, the baseline first.
function predictor(model) {
  const [coef, root, direction] = [model.coef, model.root, model.direction].map(unpacked);

  // For each column of the covariance's root, how it moves each linear predictor.
  const movements = (row) =>
    root.map((column) => coef.map((_, k) => dot(row, column.subarray(k * row.length))));

  function linear(eta, row) {
    if (!root) return [{ value: eta }];
    const variance = sum(movements(row).map(([move]) => move ** 2));
    const around = (spread) => {
      const reach = model.reach * Math.sqrt(spread);
      return { value: eta, low: eta - reach, high: eta + reach };
    };
    const single = model.sigma === null ? [] : [around(variance + model.sigma ** 2)];
    return [around(variance), ...single];
  }

  function logistic(eta, row) {
    const margins = [0, ...(direction ?? []).map((weights) => dot(weights, row))];
    const isAllowed = margins.map((margin) => margin >= Math.max(...margins) - TIE);
    const scores = [0, ...eta].map((score, k) => (isAllowed[k] === false ? -Infinity : score));
    const { shares } = softmax(scores);
    if (isAllowed.includes(false)) return shares.map((value) => ({ value, isDecided: true }));
    const isUnbounded = model.separating.some((way) => departs(way, row, SEPARATION_TOLERANCE));
    if (!root || isUnbounded) return shares.map((value) => ({ value }));
    // The interval is for the log-odds of one class against all others, so it stays inside 0 to 1.
    const moves = movements(row).map((move) => [0, ...move]);
    return shares.map((value, k) => {
      const others = softmax(scores.map((score, j) => (j === k ? -Infinity : score)));
      const variance = sum(moves.map((move) => (move[k] - dot(others.shares, move)) ** 2));
      const [logOdds, reach] = [scores[k] - others.logTotal, model.reach * Math.sqrt(variance)];
      return { value, low: expit(logOdds - reach), high: expit(logOdds + reach) };
    });
  }

  // Class k lies between edges k and k + 1. The first threshold is 0; the others end each vector.
  function ordinal(eta, row) {
    const edgesOf = (rest, end) => [-end, 0, ...rest, end];
    let isAllowed = [...model.thresholds, 0, 0].map(() => true);
    if (direction) {
      const [along, far] = [dot(row, direction[0]), edgesOf(direction[0].slice(row.length), Infinity)];
      isAllowed = isAllowed.map((_, k) => along >= far[k] - TIE && along <= far[k + 1] + TIE);
    }
    const edges = edgesOf(model.thresholds, Infinity);
    const shares = isAllowed.map((is, k) => {
      const lower = isAllowed[k - 1] ? edges[k] : -Infinity;
      const upper = isAllowed[k + 1] ? edges[k + 1] : Infinity;
      return is ? -Math.expm1(lower - upper) * expit(eta - lower) * expit(upper - eta) : 0;
    });
    if (isAllowed.includes(false)) return shares.map((value) => ({ value, isDecided: true }));
    const moves = (way) => way.at(-1)[0] >= row.length || departs(way, row, SEPARATION_TOLERANCE);
    if (!root || model.separating.some(moves)) return shares.map((value) => ({ value }));
    const densities = edges.map((edge) => expit(eta - edge) * expit(edge - eta));
    const rates = root.map((column) => {
      const move = dot(row, column);
      return edgesOf(column.slice(row.length), 0).map((own, j) => densities[j] * (move - own));
    });
    return shares.map((value, k) => {
      const others = sum(shares.filter((_, j) => j !== k));
      const error = Math.sqrt(sum(rates.map((rate) => (rate[k] - rate[k + 1]) ** 2)));
      const [logOdds, reach] = [Math.log(value / others), (model.reach * error) / value / others];
      return { value, low: expit(logOdds - reach), high: expit(logOdds + reach) };
    });
  }

  return (values) => {
    const row = designRow(model, values);
    const broken = model.dependencies.filter((rule) => departs(rule, row, DEPENDENCY_TOLERANCE));
    if (broken.length) {
      throw new NoPrediction(
        "No prediction: these values break a relation that held exactly in every training row.",
        broken.flat().flatMap(([column]) => inputsOf(model, column)),
      );
    }
    const offset = sum(model.offsets.flatMap((part) => columnsOf(part, values)));
    const eta = coef.map((weights) => dot(weights, row) + offset);
    if (!eta.every(Number.isFinite)) throw new NoPrediction("No prediction: a value is too large.");
    if (model.thresholds) return ordinal(eta[0], row);
    return model.isLinear ? linear(eta[0], row) : logistic(eta, row);
  };
}
