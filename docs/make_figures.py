"""Draw the pictures in docs/figures from the heart data: `python docs/make_figures.py`."""

from pathlib import Path

from PIL import Image

import oddsmith as om

DOCS = Path(__file__).parent
HEART = DOCS.parent / "examples" / "heart.csv"


def main() -> None:
    choice = om.select(om.logistic("disease ~ .", HEART), "bic")
    curved = om.logistic("disease ~ poly(age, 2) + poly(max_heart_rate, 2)", HEART)
    figures = {
        "odds-ratios": choice.best.plot.odds_ratios(),
        "boundary": curved.plot.boundary("age", "max_heart_rate"),
        "nomogram": om.logistic(
            "disease ~ ns(age, 3) + sex + chest_pain + max_heart_rate", HEART
        ).plot.nomogram(),
        "terms": choice.plot.terms(),
    }
    (DOCS / "figures").mkdir(exist_ok=True)
    for name, figure in figures.items():
        path = DOCS / "figures" / f"{name}.png"
        figure.savefig(path, dpi=130)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    main()
