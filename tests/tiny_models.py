"""Tiny models of each supported family, with random weights and a tokenizer that is trained on the spot."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import tokenizers
import torch
import transformers

CORPUS = "Is there a cat, a dog or a red bus in the image? Answer yes or no. Yes, No.\n\nDescribe the image in detail."
ENCODER_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_TOKENS = {
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
}
QWEN_PLACEHOLDER = "<|vision_start|><|image_pad|><|vision_end|>"
# Leaves the response inside a reasoning block unless thinking is turned off.
THINKING = "{{ '<think>\\n' }}{% if enable_thinking is false %}{{ '\\n</think>\\n\\n' }}{% endif %}"


@dataclass
class TinyModel:
    config: Any
    processor: Any


@cache
def train_vocabulary(corpus: str, size: int) -> str:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([corpus, "\n\n", "\n\n\n"], trainer)
    return tokenizer.to_str()


def build_tokenizer(named_tokens=None, other_tokens=(), adds_bos=False, vocabulary=None):
    named_tokens = named_tokens or {}
    core = tokenizers.Tokenizer.from_str(vocabulary or train_vocabulary(CORPUS, 400))
    core.add_special_tokens(["<bos>", "<eos>", "<pad>", "<turn>", *named_tokens.values(), *other_tokens])
    if adds_bos:
        special_tokens = [("<bos>", core.token_to_id("<bos>"))]
        core.post_processor = tokenizers.processors.TemplateProcessing("<bos> $A", special_tokens=special_tokens)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<bos>",
        eos_token="<eos>",
        pad_token="<pad>",
        extra_special_tokens=named_tokens,
    )


def build_template(placeholder=None, start="", end="", content=None):
    """Without `placeholder`, the template takes a string. With it, the template takes a list of parts."""
    parts = f"{{% for p in messages[0].content %}}{{{{ p.text or '{placeholder}' }}}}{{% endfor %}}"
    content = content or (parts if placeholder else "{{ messages[0].content }}")
    return f"{start}<turn>user{{{{ '\\n' }}}}{content}<turn>assistant{{{{ '\\n' }}}}{end}"


def get_decoder_sizes(tokenizer, **overrides):
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "tie_word_embeddings": False,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    } | overrides


def define_qwen(config_class, processor_class, text, vision, tokenizer=None, end=""):
    tokenizer = tokenizer or build_tokenizer(QWEN_TOKENS)
    images = transformers.Qwen2VLImageProcessor(
        size={"shortest_edge": 56 * 56, "longest_edge": 3584 * 3584}, patch_size=vision.get("patch_size", 14)
    )
    template = build_template(QWEN_PLACEHOLDER, end=end)
    processor = processor_class(images, tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=template)
    token_ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()}
    config = config_class(text_config=get_decoder_sizes(tokenizer, **text), vision_config=vision, **token_ids)
    return TinyModel(config, processor)


def get_multimodal_rope(*sections):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": list(sections)}}


def define_gemma3():
    tokenizer = build_tokenizer({"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<soft>"}, adds_bos=True)
    images = transformers.Gemma3ImageProcessor(size={"height": 48, "width": 48})
    processor = transformers.Gemma3Processor(images, tokenizer, build_template("<boi>", "<bos>"), image_seq_length=9)
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 20}
    config = transformers.Gemma3Config(
        text_config=get_decoder_sizes(tokenizer, head_dim=16, query_pre_attn_scalar=12, **layers),
        vision_config=ENCODER_SIZES | {"image_size": 48, "patch_size": 8, "vision_use_head": False},
        mm_tokens_per_image=9,
        tie_word_embeddings=False,
        **{f"{name}_token_index": tokenizer.convert_tokens_to_ids(f"<{name}>") for name in ("boi", "eoi")},
        image_token_index=tokenizer.image_token_id,
    )
    return TinyModel(config, processor)


def define_llava(is_joycaption=False, decoder_class=transformers.LlamaConfig):
    """LLaVA's tokenizer adds BOS. JoyCaption's template does, takes a string, and inserts the image itself."""
    tokenizer = build_tokenizer({"image_token": "<image>"}, adds_bos=True)
    size, vision_sizes = {"height": 32, "width": 32}, ENCODER_SIZES | {"image_size": 32, "patch_size": 8}
    if is_joycaption:
        template = build_template(start="<bos>", content="<image>{{ messages[0].content.strip() }}")
        images, vision = transformers.SiglipImageProcessor(size=size), transformers.SiglipVisionConfig(**vision_sizes)
        strategy, class_token_count = "full", 0
    else:
        template = build_template("<image>\\n")
        images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=size)
        vision, strategy, class_token_count = transformers.CLIPVisionConfig(**vision_sizes), "default", 1
    processor = transformers.LlavaProcessor(
        images, tokenizer, 8, strategy, template, num_additional_image_tokens=class_token_count
    )
    config = transformers.LlavaConfig(
        text_config=decoder_class(**get_decoder_sizes(tokenizer)),
        vision_config=vision,
        image_token_index=tokenizer.image_token_id,
        vision_feature_select_strategy=strategy,
    )
    return TinyModel(config, processor)


def define_internvl():
    names = ("start_image_token", "end_image_token", "context_image_token", "video_token")
    tokenizer = build_tokenizer({name: f"<{name}>" for name in names})
    images = transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    template = build_template("<context_image_token>\\n")
    processor = transformers.InternVLProcessor(images, tokenizer, transformers.InternVLVideoProcessor(), 4, template)
    config = transformers.InternVLConfig(
        text_config=transformers.Qwen2Config(**get_decoder_sizes(tokenizer)),
        vision_config=ENCODER_SIZES | {"image_size": 32, "patch_size": 8},
        image_token_id=tokenizer.context_image_token_id,
        tie_word_embeddings=False,
    )
    return TinyModel(config, processor)


def define_smolvlm():
    grid_tokens = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = build_tokenizer(other_tokens=["<image>", "<fake_token_around_image>", "<global-img>", *grid_tokens])
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = transformers.Idefics3Processor(images, tokenizer, 4, build_template("<image>"))
    config = transformers.Idefics3Config(
        text_config=transformers.LlamaConfig(**get_decoder_sizes(tokenizer)),
        vision_config=ENCODER_SIZES | {"image_size": 32, "patch_size": 2},
        scale_factor=8,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
    )
    return TinyModel(config, processor)


def define_text_model(model_type, end="", **overrides):
    tokenizer = build_tokenizer()
    tokenizer.chat_template = build_template(end=end)
    config = transformers.AutoConfig.for_model(model_type, **get_decoder_sizes(tokenizer, **overrides))
    return TinyModel(config, tokenizer)


QWEN_VISION = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
QWEN3_VISION = QWEN_VISION | {"patch_size": 16, "num_position_embeddings": 64}
QWEN3_TEXT = get_multimodal_rope(4, 2, 2) | {"head_dim": 16}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
RECURRENT_TEXT = {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    **get_multimodal_rope(4, 2, 2),
}
VISION_FAMILIES = {
    "smolvlm": define_smolvlm,
    "qwen2-vl": partial(
        define_qwen,
        transformers.Qwen2VLConfig,
        transformers.Qwen2VLProcessor,
        get_multimodal_rope(2, 3, 3),
        {"depth": 2, "embed_dim": 32, "hidden_size": 64, "num_heads": 2},
    ),
    "qwen2.5-vl": partial(
        define_qwen,
        transformers.Qwen2_5_VLConfig,
        transformers.Qwen2_5_VLProcessor,
        get_multimodal_rope(2, 3, 3),
        QWEN_VISION | {"fullatt_block_indexes": [1]},
    ),
    "qwen3-vl": partial(
        define_qwen,
        transformers.Qwen3VLConfig,
        transformers.Qwen3VLProcessor,
        QWEN3_TEXT,
        QWEN3_VISION | {"deepstack_visual_indexes": [0]},
    ),
    "qwen3-vl-moe": partial(
        define_qwen,
        transformers.Qwen3VLMoeConfig,
        transformers.Qwen3VLProcessor,
        QWEN3_TEXT | EXPERTS,
        QWEN3_VISION | {"deepstack_visual_indexes": [0]},
    ),
    "qwen3.5": partial(
        define_qwen,
        transformers.Qwen3_5Config,
        transformers.Qwen3VLProcessor,
        RECURRENT_TEXT,
        QWEN3_VISION,
        end=THINKING,
    ),
    "gemma3": define_gemma3,
    "llava": define_llava,
    "joycaption": partial(define_llava, is_joycaption=True),
    "internvl": define_internvl,
}
TEXT_FAMILIES = {
    "qwen2": partial(define_text_model, "qwen2"),
    "qwen3": partial(define_text_model, "qwen3", THINKING, head_dim=16),
    "qwen3-moe": partial(define_text_model, "qwen3_moe", **EXPERTS),
    "mistral": partial(define_text_model, "mistral", sliding_window=24),
    "smollm3": partial(define_text_model, "smollm3", no_rope_layer_interval=2),
}
PLAIN_FAMILIES = {
    "llava-olmo2": partial(define_llava, decoder_class=transformers.Olmo2Config),
    "olmo2": partial(define_text_model, "olmo2"),
    "mamba": partial(define_text_model, "mamba"),
}
FAMILIES = VISION_FAMILIES | TEXT_FAMILIES | PLAIN_FAMILIES


@torch.no_grad()
def build_module(model: TinyModel, **options):
    """Weights are large enough that a response depends on every input, and no special token is ever the likeliest."""
    tokenizer = getattr(model.processor, "tokenizer", model.processor)
    is_text = tokenizer is model.processor
    loader = transformers.AutoModelForCausalLM if is_text else transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    module = loader.from_config(model.config, **options)
    for name, weight in module.named_parameters():
        if weight.ndim > 1:
            gain = 2 if name.endswith(("q_proj.weight", "k_proj.weight", "o_proj.weight")) else 1
            weight.normal_(std=1 if "embed_tokens" in name else gain * weight[0].numel() ** -0.5)
    head = module.get_output_embeddings().weight
    head[[index for index, token in tokenizer.added_tokens_decoder.items() if token.special]] = 0
    head[len(tokenizer) :] = 0
    module.generation_config.eos_token_id = tokenizer.eos_token_id
    return module


def save_model(model: TinyModel, directory, **options) -> str:
    build_module(model, **options).save_pretrained(directory)
    model.processor.save_pretrained(directory)
    return str(directory)
