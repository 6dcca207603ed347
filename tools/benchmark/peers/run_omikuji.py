"""Omikuji, an implementation of Parabel."""

from concurrent.futures import ThreadPoolExecutor

import omikuji

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve
from tools.benchmark.peers.vectors import vectors, write_for_omikuji


def train(job: Job, documents: Documents) -> None:
    data = job.prepared(".omikuji")
    if data is None:
        data = job.scratch("train.omikuji")
        write_for_omikuji(data, vectors(job, documents), documents)
    options = omikuji.Model.default_hyper_param()
    options.n_trees = job.setting["trees"]
    options.linear_c = job.setting["C"]
    omikuji.Model.train_on_data(str(data), options, job.threads).save(str(job.model / "trees"))


def label(job: Job, documents: Documents) -> list[list[int]]:
    matrix = vectors(job, documents)
    model = omikuji.Model.load(str(job.model / "trees"))
    model.init_prediction_thread_pool(job.threads)
    model.densify_weights()  # As its own command line does before it labels.

    def label_row(row: int) -> list[int]:
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        pairs = zip(matrix.indices[entries].tolist(), matrix.data[entries].tolist(), strict=True)
        return [number for number, _ in model.predict(pairs, top_k=job.top_k)]

    # The binding takes one document a call, but releases the GIL; spare threads keep its own pool busy.
    with ThreadPoolExecutor(2 * job.threads) as pool:
        return list(pool.map(label_row, range(matrix.shape[0])))


if __name__ == "__main__":
    serve(train, label)
