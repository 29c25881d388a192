"""Makes twins/: a tiny model with seeded weights for each of export.py's, exported in the same way.

Usage: python tests/transformers/twins.py, in the environment of environment.yml beside it.
"""

import shutil
import string
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
import transformers
from layout import add_4_bit_copy, add_8_bit_copy, export
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TWINS = Path(__file__).parent / "twins"
# Byte-level tokenizers write a space as Ġ.
LETTERS = [*string.ascii_lowercase, "Ġ", ".", "?"]
# With the usual 0.02, a model this narrow gives one token whatever came before it, and would hide a broken cache.
SPREAD = 0.3
# Whisper hears this many seconds at a time, at 100 frames a second.
SECONDS = 2
FRAMES = 100 * SECONDS


def tokenizer(special: list[str], **options: str) -> Any:
    """One token for each letter, and then the special ones."""
    letters = Tokenizer(models.BPE({letter: i for i, letter in enumerate(LETTERS)}, []))
    letters.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    letters.decoder = decoders.ByteLevel()
    letters.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=letters, model_max_length=512, **options)


def bert() -> list[Any]:
    words = tokenizer(["[PAD]"], pad_token="[PAD]")
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=64,
        initializer_range=SPREAD,
    )
    return [transformers.BertModel(config), words]


def resnet() -> list[Any]:
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], num_labels=10)
    pictures = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    return [transformers.ResNetForImageClassification(config), pictures]


def llama() -> list[Any]:
    template = "{% for message in messages %}{{ message.role }} {{ message.content }}<|end|>{% endfor %}assistant "
    words = tokenizer(["<|end|>"], eos_token="<|end|>", chat_template=template)
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=words.eos_token_id,
        initializer_range=SPREAD,
    )
    model = transformers.LlamaForCausalLM(config)
    # So that it goes on for as many tokens as it is asked for.
    torch.nn.init.zeros_(model.lm_head.weight[words.eos_token_id])
    return [model, words]


def whisper() -> list[Any]:
    special = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    words = tokenizer(special, eos_token=special[0])
    end, start, english, transcribe, plain = words.convert_tokens_to_ids(special)
    config = transformers.WhisperConfig(
        vocab_size=len(words),
        d_model=16,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        max_source_positions=FRAMES // 2,
        max_target_positions=64,
        pad_token_id=end,
        bos_token_id=end,
        eos_token_id=end,
        decoder_start_token_id=start,
        begin_suppress_tokens=None,
        tie_word_embeddings=False,
        init_std=SPREAD,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    # Otherwise the sound outweighs the token and its position, and each step is like the last.
    for table in [model.model.decoder.embed_tokens, model.model.decoder.embed_positions]:
        torch.nn.init.normal_(table.weight, std=2)
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=end,
        decoder_start_token_id=start,
        is_multilingual=True,
        lang_to_id={special[2]: english},
        task_to_id={"transcribe": transcribe},
        no_timestamps_token_id=plain,
        suppress_tokens=[end, start, english, transcribe, plain],
    )
    words = transformers.WhisperTokenizerFast(tokenizer_object=words.backend_tokenizer)
    return [model, words, transformers.WhisperFeatureExtractor(chunk_length=SECONDS)]


def shorten_names(path: Path) -> None:
    """The exporter's names for nodes and inner values would be most of the file."""
    model = onnx.load(path)
    short = {value.name: value.name for value in [*model.graph.input, *model.graph.output]} | {"": ""}

    def rename(name: str) -> str:
        return short.setdefault(name, f"{len(short):x}")

    def visit(graph: onnx.GraphProto) -> None:
        for value in [*graph.input, *graph.output, *graph.value_info]:
            value.name = rename(value.name)
        for weight in graph.initializer:
            weight.name = rename(weight.name)
        for node in graph.node:
            node.ClearField("name")
            node.input[:] = map(rename, list(node.input))
            node.output[:] = map(rename, list(node.output))
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)

    visit(model.graph)
    onnx.save(model, path)


def main() -> None:
    shutil.rmtree(TWINS, ignore_errors=True)
    for make, task in [
        (bert, "feature-extraction"),
        (resnet, "image-classification"),
        (llama, "text-generation-with-past"),
        (whisper, "automatic-speech-recognition-with-past"),
    ]:
        torch.manual_seed(0)
        with TemporaryDirectory() as saved:
            for part in make():
                part.save_pretrained(saved)
            export(saved, task, TWINS / make.__name__, nb_max_frames=FRAMES)
    add_8_bit_copy(TWINS / "bert")
    add_4_bit_copy(TWINS / "llama")
    for path in TWINS.glob("*/onnx/*.onnx"):
        shorten_names(path)


if __name__ == "__main__":
    main()
