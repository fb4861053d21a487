from textwrap import dedent

import pytest

from fsm_engine.definition.loading.loader import examine_path


@pytest.fixture
def examine_text(tmp_path):
    """The findings for a file with this text. The steps are checked only if some are given."""

    def examine_text(text, steps=None, *, suffix=".yaml", **options):
        file = tmp_path / f"process{suffix}"
        file.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return examine_path(file, steps, with_steps=steps is not None, **options)

    return examine_text


@pytest.fixture
def load(examine_text):
    """The definition in this text, which must have no error or warning."""

    def load(text, steps=None, **options):
        findings = examine_text(text, steps, **options)
        assert findings.problems == []
        return findings.processes[0].definition

    return load
