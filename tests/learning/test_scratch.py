import errno
import io
import tempfile

import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.learning.scratch import ScratchArray


class FullDisk(io.BytesIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_scratch_file_that_fills_its_disk_is_given_back_at_once(monkeypatch):
    file = io.BufferedRandom(FullDisk())
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    with pytest.raises(AecliError, match=r"No space left.*TMPDIR") as raised:
        ScratchArray([np.zeros((1, 3))])
    assert file.closed, raised  # although the error still refers to it
