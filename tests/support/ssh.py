"""OpenSSH's sshd on loopback, for the user who runs the tests."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import free_port, is_listening, program, wait_for


def new_key(path, passphrase=""):
    subprocess.run(
        [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True
    )
    return " ".join(path.with_suffix(".pub").read_text().split()[:2])


@contextmanager
def running_sshd(folder):
    sshd, port = program("sshd"), free_port()
    if os.geteuid() == 0:  # sshd then confines itself to this folder
        os.makedirs("/run/sshd", exist_ok=True)
    host_key = new_key(folder / "host")
    keys = [new_key(folder / "key"), new_key(folder / "locked", "open sesame")]
    (folder / "authorized").write_text("\n".join(keys))
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/authorized\nPasswordAuthentication no\nUsePAM no\n"
        # No login files of whoever runs the tests take part.
        f"PermitUserRC no\nSetEnv HOME={folder}\n"
    )
    process = subprocess.Popen([sshd, "-D", "-f", folder / "config", "-E", folder / "log"])
    try:
        wait_for(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        yield SimpleNamespace(
            folder=folder,
            url=f"ssh://{getpass.getuser()}@127.0.0.1:{port}",
            known=f"[127.0.0.1]:{port} {host_key}\n",
        )
    finally:
        process.terminate()
        process.wait()
