"""Write word vectors learnt from a table's own texts, for MNN:base where fastText's cannot be downloaded.

They are latent semantic analysis of a few thousand memes, and no match for vectors from Common Crawl.

    python scripts/benchmarks/stand_in_vectors.py memes/train.jsonl stand-in.vec
"""

import sys
from pathlib import Path

from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from hateful_memes.data.inputs import read_inputs

WIDTH = 100


def main(table: str, output: str) -> None:
    weighting = TfidfVectorizer(min_df=2, sublinear_tf=True)
    documents = weighting.fit_transform([meme.text or "" for meme in read_inputs([table])])
    vectors = TruncatedSVD(WIDTH, random_state=0).fit(documents).components_.T * weighting.idf_[:, None]
    words = weighting.get_feature_names_out()
    lines = [f"{word} {' '.join(f'{value:.5f}' for value in row)}" for word, row in zip(words, vectors, strict=True)]
    Path(output).write_text("\n".join([f"{len(words)} {WIDTH}", *lines]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
