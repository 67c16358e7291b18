import pytest

from scorewright.verifier import verify_files
from scorewright_runtime import load
from tests.cli.running import run
from tests.samples import LATER_LOANS, LOANS

OPTIONS = (LOANS, "--target", "outcome", "--method", "naive-bayes")


@pytest.mark.parametrize(
    ("options", "basis", "has_stability"),
    [
        ((), "5-fold cross-validation on 5,000 rows", False),
        (("--folds", 0), "the training rows (none was held out", False),
        (("--validation", LATER_LOANS), "2,000 rows of later_loans.csv", True),
    ],
)
def test_build_says_which_rows_its_report_is_from(tmp_path, options, basis, has_stability):
    assert run("build", *OPTIONS, *options, "--out", tmp_path).status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"From {basis}" in page
    assert "<td>agreed</td>" in page
    assert ("Population stability" in page) == has_stability


def test_a_verification_is_shown_only_for_its_own_model(tmp_path):
    own, other, onnx, found, out = (
        tmp_path / name for name in ("a.json", "b.json", "a.onnx", "found.json", "report.html")
    )
    run("fit", *OPTIONS, "--folds", 0, "--out", own)
    run("fit", *OPTIONS, "--folds", 0, "--ignore", "age", "--out", other)
    run("export", own, "--float32", "--out", onnx)
    found.write_bytes(verify_files(load(own), [onnx]).to_json())

    def report(model, *options):
        return run("report", model, LATER_LOANS, *options, "--out", out)

    assert "that of another model" in report(other, "--verification", found).err
    assert "b.json is not a verification" in report(own, "--verification", other).err
    assert not out.exists()
    report(own, "--verification", found)
    assert b"<b>Verified:" in out.read_bytes()
    report(own)
    assert b"No verification was given" in out.read_bytes()
