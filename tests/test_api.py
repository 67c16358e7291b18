import pytest

from scorewright import NaiveBayesScore, to_onnx, verify
from scorewright_runtime import InputError
from tests.samples import mixed_table


def test_verify_exports_the_files_itself_if_it_is_given_none():
    table, y = mixed_table()
    found = verify(NaiveBayesScore().fit(table, y), data=table, sample=20)
    assert [file.file for file in found.files] == ["model.onnx", "model.pmml"]
    assert found.files[0].engines[0].data_rows == len(table)
    assert not found.disagreed


def test_mistaken_arguments_are_named():
    table, y = mixed_table()
    with pytest.raises(InputError, match="fitted scorewright estimator"):
        to_onnx(NaiveBayesScore())
    with pytest.raises(InputError, match="rows are given as data="):
        verify(NaiveBayesScore().fit(table, y), table)
