import json

from hateful_memes import load_memes
from tests.data.samples import meta_rows, write_images, write_rows
from tests.tiny_captioner import save_tiny_captioner


def test_written_captions_are_read_back_for_each_meme(tmp_path, command):
    data, output = tmp_path / "data", tmp_path / "captions.jsonl"
    write_images(data, [1, 2, 3])
    write_rows(data / "dev.jsonl", meta_rows([1, 2]))
    write_rows(data / "test.jsonl", meta_rows([2, 3]))
    arguments = ["data", "captions", data, "--output", output, "--captioner", save_tiny_captioner(tmp_path / "model")]

    assert command(*arguments).status == 0

    written = [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["id"] for row in written] == [1, 2, 3]
    assert load_memes(data, captions=output)["test"]["caption"] == [row["caption"] for row in written[1:]]
    assert "--overwrite" in command(*arguments).err
