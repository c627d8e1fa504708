"""The encrypted backup file and its keys. `test_backups.py` restores one."""

import errno
import io
import random
import tracemalloc
from uuid import uuid4
from zipfile import ZipFile

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from loose_ends.core.errors import SetupError
from loose_ends.ops.backups import age_keys, age_streams, archive
from loose_ends.ops.backups.age_keys import read_identities, read_recipients
from tests.support.world import NOON

KEY, STRANGER = pyrage.x25519.Identity.generate(), pyrage.x25519.Identity.generate()
PUBLIC = str(KEY.to_public())
BLOCK = random.Random(1).randbytes(100_000)


def ssh_pair(key):
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    return f"{public.decode()} ada@example.com", private.decode()


PAIRS = {
    "age": (PUBLIC, f"# public key: {PUBLIC}\n{STRANGER}\n{KEY}\n"),
    "ed25519": ssh_pair(ed25519.Ed25519PrivateKey.generate()),
    "rsa": ssh_pair(rsa.generate_private_key(65537, 2048)),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", newline="\n"):
        (path := tmp_path / uuid4().hex).write_text(text, encoding, newline=newline)
        return path

    return save


def write(path, recipients, blocks=1):
    described = {"id": uuid4(), "version": "1", "taken_at": NOON, "final": False, "postgresql": 15}
    manifest = archive.Manifest(**described, db_schema="public", migrations=[], rows={}, key_fingerprint="")
    with archive.writing(path, recipients) as file:
        with file.open(archive.member(archive.DUMP), "w", force_zip64=True) as dump:
            for _ in range(blocks):
                dump.write(BLOCK)
        file.writestr(archive.member(archive.MANIFEST), manifest.model_dump_json())
        file.writestr(archive.member(archive.KEY), "the secret key")
    return path


@pytest.mark.parametrize("kind", PAIRS)
@pytest.mark.parametrize("form", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_any_recipient_opens_it_however_the_key_files_were_saved(tmp_path, saved, kind, form):
    listed = saved("# Operations\n\n" + "".join(f" {public} \n" for public, _ in PAIRS.values()), *form)
    path = write(tmp_path / "backup.age", read_recipients([], [listed]))
    assert archive.read(path, read_identities([saved(PAIRS[kind][1], *form)])).secret_keys == [
        "the secret key"
    ]


def test_it_is_a_plain_age_file_of_a_zip_and_neither_memory_nor_disk_holds_the_zip(tmp_path):
    tracemalloc.start()
    try:
        path = write(tmp_path / "backup.age", [KEY.to_public()], blocks=200)
        archive.read(path, [KEY])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert list(tmp_path.iterdir()) == [path] and BLOCK[:32] not in path.read_bytes()
    with ZipFile(io.BytesIO(pyrage.decrypt(path.read_bytes(), [KEY]))) as file:
        assert file.read(archive.DUMP) == BLOCK * 200


def test_reading_at_any_place_gives_the_plaintext(tmp_path):
    chance = random.Random(2)
    plaintext = chance.randbytes(900_000)
    (path := tmp_path / "file").write_bytes(pyrage.encrypt(plaintext, [KEY.to_public()], armored=True))
    with age_streams.open_decrypted(path, [KEY]) as file:
        for _ in range(15):
            at, size = chance.randrange(950_000), chance.randrange(400_000)
            file.seek(at)
            assert file.read(size) == plaintext[at : at + size]


def test_a_missing_or_wrong_key_and_a_damaged_file_are_told_apart(tmp_path):
    path = write(tmp_path / "backup.age", [KEY.to_public()])
    for identities, said in [([], "with --identity"), ([STRANGER], "not encrypted to any key")]:
        with pytest.raises(SetupError, match=said):
            archive.read(path, identities)
    whole = path.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for content in [whole[:30], whole[:100], whole[:70_000], whole[:-1], whole + b"\n", flipped]:
        path.write_bytes(content)
        with pytest.raises(SetupError, match="damaged or cut short"):
            archive.read(path, [KEY])


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_full_disk_is_noticed_even_at_the_last_write(size):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with (
        pytest.raises(OSError, match="No space"),
        age_streams.encrypting(Full(), [KEY.to_public()]) as stream,
    ):
        stream.write(bytes(size))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (str(KEY), "is a private key"),
        (PAIRS["ed25519"][1], "is a private key"),
        (PUBLIC[:-1], "not a public key"),
        (ssh_pair(ec.generate_private_key(ec.SECP256R1()))[0], "ssh-ed25519"),
        (" ", "not a public key|no recipients"),
    ],
    ids=["age identity", "ssh identity", "cut", "ecdsa", "blank"],
)
def test_a_bad_recipient_is_refused_and_not_repeated(saved, given, said):
    for arguments in [([PUBLIC, given], []), ([PUBLIC], [saved(given)])]:
        with pytest.raises(SetupError, match=said) as refusal:
            read_recipients(*arguments)
        assert given == " " or given[-30:] not in str(refusal.value)


def test_a_bad_identity_is_refused(saved, tmp_path):
    for path, said in [
        (saved(PUBLIC), "holds a public key"),
        (saved(PAIRS["rsa"][0]), "holds a public key"),
        (saved(str(KEY)[:-1]), "not a key file"),
        (saved(""), "not a key file"),
        (tmp_path / "missing", "Cannot read"),
        (tmp_path / str(KEY), "command line"),
    ]:
        with pytest.raises(SetupError, match=said):
            read_identities([path])


@pytest.mark.full
def test_a_key_file_with_a_passphrase_asks_for_it(tmp_path, monkeypatch):
    (path := tmp_path / "key.age").write_bytes(pyrage.passphrase.encrypt(str(KEY).encode(), "open up"))
    with pytest.raises(SetupError, match="in a terminal"):
        read_identities([path])
    with pytest.raises(SetupError, match="age --decrypt"):
        archive.read(path, [KEY])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr(age_keys, "getpass", lambda _: "open up")
    assert list(map(str, read_identities([path]))) == [str(KEY)]
