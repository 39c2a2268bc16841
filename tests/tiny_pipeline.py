"""Stable Diffusion and SDXL pipelines with random weights, whose text encoders read 32 tokens."""

import string

import diffusers
import torch
import transformers

BLOCK_SIZES = {"block_out_channels": (8,), "norm_num_groups": 2, "layers_per_block": 1}
UNET_OPTIONS = {
    "sample_size": 16,
    "attention_head_dim": 1,
    "down_block_types": ("CrossAttnDownBlock2D",),
    "up_block_types": ("CrossAttnUpBlock2D",),
    **BLOCK_SIZES,
}


def save_pipeline(directory, is_xl=False):
    torch.manual_seed(0)
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=32)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    text_config = transformers.CLIPTextConfig(
        vocab_size=len(vocabulary),
        max_position_embeddings=32,
        bos_token_id=0,
        eos_token_id=1,
        projection_dim=8,
        **sizes,
    )
    components = {
        "vae": diffusers.AutoencoderKL(**BLOCK_SIZES),
        "text_encoder": transformers.CLIPTextModel(text_config),
        "tokenizer": tokenizer,
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
    }
    if is_xl:
        unet = diffusers.UNet2DConditionModel(
            cross_attention_dim=16,
            addition_embed_type="text_time",
            addition_time_embed_dim=2,
            projection_class_embeddings_input_dim=20,
            **UNET_OPTIONS,
        )
        second_encoder = transformers.CLIPTextModelWithProjection(text_config)
        pipeline = diffusers.StableDiffusionXLPipeline(
            **components, unet=unet, text_encoder_2=second_encoder, tokenizer_2=tokenizer
        )
    else:
        unet = diffusers.UNet2DConditionModel(cross_attention_dim=8, **UNET_OPTIONS)
        pipeline = diffusers.StableDiffusionPipeline(
            **components, unet=unet, safety_checker=None, feature_extractor=None, requires_safety_checker=False
        )
    pipeline.save_pretrained(directory)
    return str(directory)
