"""napkinXC's probabilistic label tree."""

from napkinxc.models import PLT

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve
from tools.benchmark.peers.vectors import vectors


def train(job: Job, documents: Documents) -> None:
    _model(job).fit(vectors(job, documents), documents.label_sets)


def label(job: Job, documents: Documents) -> list[list[int]]:
    return list(_model(job).predict(vectors(job, documents), top_k=job.top_k))


def _model(job: Job) -> PLT:
    return PLT(str(job.model / "plt"), liblinear_c=job.setting["C"], threads=job.threads, seed=0)


if __name__ == "__main__":
    serve(train, label)
