import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from jaxbass import InputError
from jaxbass.io.destinations import Destination


def write(folder, texts, kind="result", **settings):
    files = {name: partial(Path.write_text, data=text) for name, text in texts.items()}
    Destination(folder, "test", kind, **settings).write(files)


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_results_and_edits_loses_a_users_file(tmp_path, seed):
    rng, users, ours = np.random.default_rng(seed), {}, {}
    for step in range(20):
        texts = dict.fromkeys(rng.choice(list("abcdef"), rng.integers(1, 3)).tolist(), str(step))
        if rng.random() < 0.25:
            for name, text in texts.items():
                (tmp_path / name).write_text(text)
            users |= texts
        elif (overwrite := rng.random() < 0.3) or not texts.keys() & users.keys():
            write(tmp_path, texts, overwrite=overwrite)
            ours, users = texts, {name: text for name, text in users.items() if name not in texts}
        else:
            with pytest.raises(InputError, match="--overwrite"):
                write(tmp_path, texts)
        assert visible(tmp_path) == ours | users


@pytest.mark.parametrize("moves", range(4))
def test_a_result_that_was_cut_off_at_any_move_can_be_replaced(tmp_path, monkeypatch, moves):
    write(tmp_path, {"a": "1", "b": "1", "c": "1"})
    replace, calls = Path.replace, iter(range(99))

    def until_killed(path, target):
        if next(calls) >= moves:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", until_killed)
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, {"a": "2", "d": "2"})
    write(tmp_path, {"a": "3", "b": "3"})
    assert visible(tmp_path) == {"a": "3", "b": "3"}


def test_an_input_is_neither_replaced_nor_removed_even_with_overwrite(tmp_path):
    write(tmp_path, {"a": "1"})
    for name in "ab":
        with pytest.raises(InputError, match="overwrite the input"):
            write(tmp_path, {name: "2"}, inputs=[tmp_path / "a"], overwrite=True)
    assert visible(tmp_path) == {"a": "1"}


def test_another_kind_of_result_needs_overwrite(tmp_path):
    write(tmp_path, {"a": "1"}, "blend")
    with pytest.raises(InputError, match="earlier blend"):
        write(tmp_path, {"b": "2"})
    write(tmp_path, {"b": "2"}, overwrite=True)
    assert visible(tmp_path) == {"b": "2"}


@pytest.mark.parametrize("damage", ["", "[]", '{"kind": "result", "files": [[1, 2]]}'])
def test_a_damaged_record_vouches_for_nothing(tmp_path, damage):
    write(tmp_path, {"a": "1"})
    next(tmp_path.glob(".*")).write_text(damage)
    with pytest.raises(InputError, match="no record"):
        write(tmp_path, {"a": "2"})


def test_links_and_files_outside_the_folder_are_the_users(tmp_path):
    folder = tmp_path / "out"
    write(folder, {"a": "1", "b": "1"})
    record = next(folder.glob(".*"))
    record.write_text(json.dumps(json.loads(record.read_text())).replace('"b"', '"../b"'))
    (folder / "a").rename(tmp_path / "b")
    (folder / "a").symlink_to(tmp_path / "b")
    with pytest.raises(InputError, match="would replace"):
        write(folder, {"a": "2"})
    write(folder, {"c": "2"})
    assert os.path.islink(folder / "a")
    assert (tmp_path / "b").read_text() == "1"
