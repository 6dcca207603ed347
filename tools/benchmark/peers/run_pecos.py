"""PECOS XR-Linear, on the label tree that it builds by default, with scikit-learn's vectoriser or its own."""

from itertools import pairwise

import numpy as np
from pecos.xmc import Indexer, LabelEmbeddingFactory
from pecos.xmc.xlinear.model import XLinearModel
from scipy import sparse

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve
from tools.benchmark.peers.vectors import canonical, ngram_ranges, vectors


def train(job: Job, documents: Documents) -> None:
    matrix = _vectors(job, documents)
    numbers, offsets = np.concatenate(documents.label_sets), np.cumsum([0, *map(len, documents.label_sets)])
    labels = canonical(sparse.csr_matrix((np.ones(len(numbers), np.float32), numbers, offsets)))
    embeddings = LabelEmbeddingFactory.create(labels, matrix, method="pifa", threads=job.threads)
    tree = Indexer.gen(embeddings, indexer_type="hierarchicalkmeans", threads=job.threads)
    del embeddings
    cost = job.setting["C"]
    model = XLinearModel.train(matrix, labels, C=tree, Cp=cost, Cn=cost, threads=job.threads)
    model.save(str(job.model / "xlinear"))


def label(job: Job, documents: Documents) -> list[list[int]]:
    model = XLinearModel.load(str(job.model / "xlinear"), is_predict_only=True)
    best = model.predict(_vectors(job, documents), only_topk=job.top_k, threads=job.threads)
    rows = np.repeat(np.arange(best.shape[0]), np.diff(best.indptr))
    numbers = best.indices[np.lexsort((-best.data, rows))].tolist()
    return [numbers[start:stop] for start, stop in pairwise(best.indptr.tolist())]


def _vectors(job: Job, documents: Documents) -> sparse.csr_matrix:
    if not job.setting.get("own_vectoriser"):
        return vectors(job, documents)
    from pecos.utils.featurization.text.vectorizers import Tfidf

    texts = [line.decode() for line in documents.take_words()]
    if job.output is None:
        weighting = {"sublinear_tf": True, "add_one_idf": True, "threads": job.threads}
        parts = [
            {"analyzer": analyzer, "ngram_range": orders, **weighting}
            for analyzer, orders in ngram_ranges(job.features or ["words"])
        ]
        vectoriser = Tfidf.train(texts, {"base_vect_configs": parts, "threads": job.threads})
        vectoriser.save(str(job.model / "tfidf"))
    else:
        vectoriser = Tfidf.load(str(job.model / "tfidf"))
    return canonical(vectoriser.predict(texts, threads=job.threads))


if __name__ == "__main__":
    serve(train, label)
