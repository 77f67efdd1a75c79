import threading
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from numpy.testing import assert_array_equal

from oddsmith.engine.progress import listening
from oddsmith.errors import OddsmithError
from oddsmith.io.images.image_reader import read_set
from oddsmith.io.images.published import PUBLISHED, Published
from tests.io.images.samples import striped, write_idx

PIXELS, LABELS = striped(12)


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def stop_server(tmp_path, monkeypatch):
    """Serve a stand-in for MNIST on loopback."""
    served = tmp_path / "served"
    write_idx(served / "mnist", "train", PIXELS, LABELS, ".gz")
    sums = {path.name: sha256(path.read_bytes()).hexdigest() for path in served.glob("mnist/*")}
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setitem(PUBLISHED, "mnist", Published(f"{address}/mnist/", sums))
    monkeypatch.setenv("ODDSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ODDSMITH_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def stop():
        server.shutdown()
        server.server_close()

    yield stop
    stop()


def test_a_set_is_downloaded_once_with_progress(stop_server, capfd):
    activities = []
    with listening(lambda activity, _: activities.append(activity)):
        read_set("MNIST")
    stop_server()
    assert_array_equal(read_set("mnist").train.stored[..., 0], PIXELS)
    assert "Downloading train-images-idx3-ubyte.gz" in activities
    assert capfd.readouterr() == ("", "")


def test_a_damaged_cache_is_repaired(stop_server, tmp_path):
    read_set("mnist")
    (tmp_path / "cache/mnist/train-images-idx3-ubyte.gz").write_bytes(b"junk")
    assert len(read_set("mnist").train) == 12


def test_a_wrong_download_is_discarded(stop_server, tmp_path):
    (tmp_path / "served/mnist/train-images-idx3-ubyte.gz").write_bytes(b"<html>Log in</html>")
    with pytest.raises(OddsmithError, match=r"train-images.*does not match its published checksum"):
        read_set("mnist")
    assert not list(tmp_path.glob("cache/mnist/train-images*"))


def test_offline_says_what_to_fetch_and_where_to_put_it(stop_server):
    stop_server()
    with pytest.raises(OddsmithError, match=r"offline.*train-.*http://127.*cache.mnist"):
        read_set("mnist")


def test_a_mirror_replaces_the_address(stop_server, tmp_path, monkeypatch):
    monkeypatch.setenv("ODDSMITH_MIRROR", PUBLISHED["mnist"].address.replace("mnist", "mirror"))
    (tmp_path / "served/mirror").mkdir()
    (tmp_path / "served/mnist").rename(tmp_path / "served/mirror/mnist")
    assert len(read_set("mnist").train) == 12


def test_a_folder_of_the_same_name_comes_first(stop_server, tmp_path):
    write_idx(tmp_path / "mnist", "train", PIXELS[:5], LABELS[:5])
    assert len(read_set("mnist").train) == 5
