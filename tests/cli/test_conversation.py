"""Another program keeps `predict -` open."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.corpora import PATHS, PROBES, best, typical


def command(model):
    return [sys.executable, "-m", "streamhier", "predict", "-", "--model", str(model.path), "--quiet"]


@pytest.mark.parametrize(("header", "line"), [("", "{}"), ("", '{{"text": "{}"}}'), ("id,text\n", '7,"{}"')])
def test_each_line_is_answered_before_the_next_is_written(stock, header, line):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ThreadPoolExecutor(1) as reader, subprocess.Popen(command(stock), **pipes) as process:
        try:
            process.stdin.write(header)
            for path in PATHS:
                process.stdin.write(line.format(typical(path)) + "\n")
                assert json.loads(reader.submit(process.stdout.readline).result(120))["path"] == path
            process.stdin.close()
            assert (process.stdout.read(), process.wait()) == ("", 0)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "stored", [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())]
)
@pytest.mark.slow
def test_a_large_input_gives_the_answers_of_a_list(stock, stored):
    texts = [f"{text} é" for text in PROBES] * 150
    done = subprocess.run(command(stock), input=stored("\n".join(texts)), capture_output=True, check=True)
    assert [json.loads(line)["path"] for line in done.stdout.splitlines()] == best(stock, texts)
