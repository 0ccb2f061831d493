"""Run code in a new interpreter."""

import os
import subprocess
import sys


def run_script(script, **env):
    """Return what `script` prints. It must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
