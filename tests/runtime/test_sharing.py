"""One model gives the same bits however it is shared."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scorewright import NaiveBayesScore
from scorewright_runtime.kernel.jit import in_parallel
from tests.samples import mixed_table, same_bits

TABLE, LABELS = mixed_table(100_001, classes=3)


@pytest.fixture(scope="module")
def model():
    return NaiveBayesScore().fit(TABLE, LABELS).model_


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_the_number_of_threads_changes_no_bit(model, threads):
    assert same_bits(model.score(TABLE, threads=threads), model.score(TABLE, threads=1))


def test_eight_threads_share_one_model(model):
    expected = model.score(TABLE, threads=1)

    def work(first):
        rows = [model.score_row(row) for row in TABLE[first : first + 500].iter_rows(named=True)]
        alone = {name: [row[name] for row in rows] for name in expected}
        own = {name: column[first : first + 500] for name, column in expected.items()}
        return same_bits(alone, own) and same_bits(model.score(TABLE, threads=2), expected)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(0, 8_000, 500)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_scores_after_its_parent_has(model):
    table = TABLE.to_arrow()
    expected = model.score(table, threads=2)

    def work():
        raise SystemExit(0 if same_bits(model.score(table, threads=2), expected) else 1)

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_the_first_tasks_error_is_raised_whichever_fails_first():
    second_has_failed = threading.Event()

    def fail(task):
        if task == "first":
            assert second_has_failed.wait(60)
        second_has_failed.set()
        raise ValueError(task)

    with pytest.raises(ValueError, match="first"):
        in_parallel(fail, ["first", "second", "third"], 2)
