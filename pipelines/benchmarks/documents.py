"""Measure long texts that are embedded in pieces, as `--documents` does, against texts that are cut off."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.learners.auto.pool import Pool
from pipelines.benchmarks.text_sets import TextSet

SETS, N_TEXTS, LEAST_WORDS, N_DRAWS = ("bbc_news", "newsgroups20"), 400, 300, 10


def long_texts(folder: Path, name: str) -> TextSet:
    whole = TextSet.load(folder, name, None)
    rows = np.flatnonzero([len(text.split()) >= LEAST_WORDS for text in whole.texts])[:N_TEXTS]
    return replace(whole, texts=[whole.texts[row] for row in rows], y=whole.y[rows])


def pool_of_documents(texts: TextSet) -> Pool:
    with TemporaryDirectory() as folder:
        (documents := Path(folder, "documents")).mkdir()
        for number, text in enumerate(texts.texts):
            (documents / f"{number}.txt").write_text(text, "utf-8")
        options = TableOptions(documents=True, embed=("text",))
        return Pool.draw(open_dataset(documents, options, f"{folder}/store").source(), seed=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    for texts in (long_texts(data, name) for name in SETS):
        pools = {"cut off": texts.pool(embed=True), "in pieces": pool_of_documents(texts)}
        runs = pd.DataFrame(
            {name: texts.auto(pool, texts.split("few", seed)) for name, pool in pools.items()}
            for seed in range(N_DRAWS)
        )
        runs["gain"] = runs["cut off"] - runs["in pieces"]
        print(texts.name, runs.agg(["mean", "min", "max"]).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
