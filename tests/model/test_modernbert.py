import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from wardcast.model.modernbert import ModernBertBackbone

transformers = pytest.importorskip("transformers")
PEER_NAMES = {
    "project_in": "attn.Wqkv", "project_out": "attn.Wo", "expand": "mlp.Wi", "contract": "mlp.Wo",
    "blocks.0.attention_norm": "embeddings.norm", "attention_norm": "attn_norm", "blocks": "layers",
}  # fmt: skip


def peer_name(name):
    for ours, theirs in PEER_NAMES.items():
        name = name.replace(ours, theirs)
    return "final_norm.weight" if name == "norm.weight" else name


def test_packed_records_equal_the_padded_batch_of_transformers_in_output_and_gradient():
    torch.manual_seed(0)
    model, lengths = ModernBertBackbone(96, 4, 6, 192), [200, 1, 66, 129, 17]
    for weight in model.parameters():  # large enough for attention to be far from uniform
        torch.nn.init.normal_(weight, mean=weight.dim() == 1, std=0.15)
    special = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = transformers.ModernBertConfig(
        vocab_size=4, hidden_size=96, num_hidden_layers=4, num_attention_heads=6, intermediate_size=192, **special
    )
    peer = transformers.ModernBertModel(config)
    weights = {peer_name(name): weight for name, weight in model.named_parameters()}
    assert peer.load_state_dict(weights, strict=False) == (["embeddings.tok_embeddings.weight"], [])

    x, direction = torch.randn(sum(lengths), 96, requires_grad=True), torch.randn(sum(lengths), 96)
    starts = torch.cat([torch.arange(length) == 0 for length in lengths])[None]
    real = torch.arange(200) < torch.tensor(lengths)[:, None]
    ours = model(x[None], starts, starts.float(), model.initial_state(1))[0][0]
    theirs = peer(inputs_embeds=pad_sequence(x.split(lengths), True), attention_mask=real).last_hidden_state[real]
    assert_close(ours, theirs, atol=2e-4, rtol=1e-4)
    expected = torch.autograd.grad(theirs, [x, *map(peer.get_parameter, weights)], direction)
    for grad, wanted in zip(torch.autograd.grad(ours, [x, *weights.values()], direction), expected, strict=True):
        assert_close(grad, wanted, atol=1e-4 * float(wanted.abs().max()), rtol=0)
