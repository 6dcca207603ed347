"""napkinXC's probabilistic label tree."""

from napkinxc.models import PLT

from tools.benchmark.peers.documents import Documents
from tools.benchmark.peers.job import Job, serve
from tools.benchmark.peers.vectors import vectors


def train(job: Job, documents: Documents) -> None:
    _model(job).fit(vectors(job, documents), [[number] for number in documents.labels])


def label(job: Job, documents: Documents) -> list[int]:
    return [best[0] if best else -1 for best in _model(job).predict(vectors(job, documents), top_k=1)]


def _model(job: Job) -> PLT:
    return PLT(str(job.model / "plt"), liblinear_c=job.setting["C"], threads=job.threads, seed=0)


if __name__ == "__main__":
    serve(train, label)
