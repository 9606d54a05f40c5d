"""Make the README's two pictures, in docs/images."""

from pathlib import Path

import bayesnet_ppl as bn

FOLDER = Path(__file__).parent / "images"

post = bn.fit("ses -> pe; ses, pe -> cp", bn.examples.college_plans(), weights="count", seed=1)
post.diagram().save(FOLDER / "plates.svg")
bn.plots.table(post, "cp").figure.savefig(FOLDER / "table.png", dpi=110, metadata={"Software": None})
