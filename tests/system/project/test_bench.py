"""spectrad bench reports what it measured. No test depends on how fast that was."""

import json
import re

import pytest


@pytest.mark.no_spectra  # The engine's own tests cover both ways.
def test_the_benchmark_checks_and_reports_each_size(spectrad, backend):
    if spectrad.serve("demo", settings=backend).status()["compute"]["software"]:
        pytest.skip("software Vulkan takes minutes to compile the shaders of all these sizes")
    result = spectrad.run("bench", "--json", settings=backend)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["device"]
    assert {400, 1019, 2048, 65536} <= {row["window_size"] for row in report["stft"]}
    assert {"fft", "rfft", "dct8", "lanczos"} <= {row["operation"] for row in report["pictures"]}
    for row in report["stft"]:
        assert (row["channels"], row["sample_format"], row["scale"]) == (1, "f32", "bins")
        for speed in (row["on_device"], row["host_to_host"]):
            frames = speed["frames_per_second"] * speed["seconds"]
            assert frames == pytest.approx(row["frames"], rel=1e-4)

    shapes = {
        row["name"]: [row[key] for key in ("channels", "hop", "scale", "values", "merged")]
        for row in report["workloads"]
    }
    assert shapes["stft/44100"] == [1, 11025, "bins", 22051, 1]
    assert shapes["stft/2048/s16/4096ch/merge8"] == [4096, 512, "bins", 1025, 8]
    assert shapes["stft/2048/s16/4096ch/log128"] == [4096, 512, "log", 128, 1]
    assert shapes["stft/2048/s16/log512/merge176"] == [1, 512, "log", 512, 176]
    assert shapes["stft/400/hop160/mel80"] == [1, 160, "mel:slaney", 80, 1]
    for row in report["workloads"]:
        spectra = row["on_device"]["spectra_per_second"] * row["on_device"]["seconds"]
        assert spectra == pytest.approx(row["frames"] * row["channels"], rel=1e-4)


def test_chosen_rows_shrink_to_fit_the_budget(spectrad):
    result = spectrad.run("bench", "ch/log128/merge|dct8", settings={"compute.memory": "64M"})
    assert result.returncode == 0, result.stderr
    names = re.findall(r"^\w+/\S+", result.stdout, re.MULTILINE)
    assert names == ["stft/2048/s16/128ch/log128/merge8", "pictures/dct8/1x1024x1024"]


@pytest.mark.parametrize("rows, words", [
    (["absent"], "no row's name matches"),
    (["("], "must be a regular expression"),
    (["stft", "pictures"], "one too many"),
])
def test_a_bad_choice_of_rows_is_refused(spectrad, rows, words):
    result = spectrad.run("bench", *rows, "--json")
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr
