"""A framework that keeps its best checkpoint still has it after a restart."""

import pytest

from support import first_steps
from support.frameworks import files, job, marks, results, supervised, undisturbed

FRAMEWORKS = [
    pytest.param("lightning", marks=marks("lightning")),
    pytest.param("transformers", marks=[*marks("transformers"), pytest.mark.thorough]),
]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_best_checkpoint_survives_a_restart_that_names_another_folder(framework, tmp_path_factory):
    command = job("best_job.py", framework)
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    supervised(command, "--snapshot-every", "1", FAULTS="kill@106:now")
    assert first_steps(".") == [1, 106]
    assert results() == results(folder) and results()[1][1] == 2
    assert files("out") == files(folder / "out")
