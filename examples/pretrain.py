"""Pre-trains a Llama or Qwen decoder as Megatron and MindSpeed do: tensor, sequence, pipeline and data parallel.

    foothill run --ranks 32 --stages 4 examples/pretrain.py --config examples/models/qwen3-32b --tp 8 --pp 4

Ranks are ordered as there: tensor parallel innermost, and stages outermost. Weights are bf16, and gradients and the
optimizer's state fp32. Micro-batches go through the stages in the 1F1B order.
"""

import argparse
import json
import os
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_npu

warnings.filterwarnings("ignore", ".*_single` instead")  # older releases of torch lack those names

SIZES = {  # option: its name in config.json, and Llama 2 7B's
    "layers": ("num_hidden_layers", 32),
    "hidden": ("hidden_size", 4096),
    "ffn": ("intermediate_size", 11008),
    "heads": ("num_attention_heads", 32),
    "kv_heads": ("num_key_value_heads", None),
    "head_size": ("head_dim", None),
    "vocab": ("vocab_size", 32000),
}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--config", type=Path, help="a folder with a config.json, for the sizes that are not given")
for name in SIZES:
    parser.add_argument(f"--{name.replace('_', '-')}", type=int)
for name, default in {"seq": 4096, "micro-batch": 1, "global-batch": 64, "tp": 1, "pp": 1, "steps": 2}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--stage-layers", help="as in 17,20,22,21; the default is even")
parser.add_argument("--last-stage-layers", type=int, help="the other stages share the rest")
parser.add_argument("--recompute", type=int, default=0, metavar="N", help="the first N layers of each stage")
parser.add_argument("--tied", action="store_true", help="the head shares the embedding's weight")
parser.add_argument("--sharded-optimizer", action="store_true", help="over the data-parallel ranks")
parser.add_argument("--tp-overlap", action="store_true", help="fuse products with their collectives (MC2)")
parser.add_argument("--no-sequence-parallel", dest="sequence_parallel", action="store_false")
args = parser.parse_args()
config = json.loads((args.config / "config.json").read_text()) if args.config else {}
for name, (key, default) in SIZES.items():
    setattr(args, name, getattr(args, name) or config.get(key, default))
args.kv_heads, args.head_size = args.kv_heads or args.heads, args.head_size or args.hidden // args.heads
args.tied |= config.get("tie_word_embeddings", False)

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")
rank, world, tp, pp = dist.get_rank(), dist.get_world_size(), args.tp, args.pp
dp = world // (tp * pp)
if dp * tp * pp != world or args.kv_heads % tp or args.global_batch % (dp * args.micro_batch):
    parser.error("--tp times --pp must divide the ranks, --tp the key heads, and the replicas' micro-batches the batch")
grid = torch.arange(world).view(pp, dp, tp)
stage, replica, tp_rank = (grid == rank).nonzero()[0].tolist()
is_first, is_last = stage == 0, stage == pp - 1
splits_sequence = args.sequence_parallel and tp > 1


def own_group(rows):
    return dist.new_subgroups_by_enumeration(rows.flatten(0, -2).tolist())[0]


TP, DP, PP = own_group(grid), own_group(grid.transpose(1, 2)), own_group(grid.permute(1, 2, 0))
ENDS = own_group(grid[[0, -1]].permute(1, 2, 0)) if args.tied and pp > 1 else None
HCOM = TP._get_backend(torch.device("npu")).get_hccl_comm_name(rank) if args.tp_overlap and splits_sequence else None


def gather(x, async_op=False):
    """Rows are tokens, sequence first. Between the products, each tensor-parallel rank has its share of them."""
    if not splits_sequence:
        return x, None
    whole = x.new_empty(len(x) * tp, x.shape[1])
    return whole, dist.all_gather_into_tensor(whole, x.contiguous(), TP, async_op)


def reduce(x, async_op=False):
    if not splits_sequence:
        return x, dist.all_reduce(x, group=TP, async_op=async_op) if tp > 1 else None
    part = x.new_empty(len(x) // tp, x.shape[1])
    return part, dist.reduce_scatter_tensor(part, x, group=TP, async_op=async_op)


def gather_and_multiply(x, weight):
    if HCOM:
        return torch_npu.npu_all_gather_base_mm(x, weight, HCOM, tp)
    whole, _ = gather(x)
    return whole @ weight, whole


class Column(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return gather_and_multiply(x, weight.t())[0]

    @staticmethod
    def backward(ctx, upstream):
        x, weight = ctx.saved_tensors
        whole, gathering = gather(x, async_op=True)
        if HCOM:
            to_x, reducing = torch_npu.npu_mm_reduce_scatter_base(upstream, weight, HCOM, tp), None
        else:
            to_whole = upstream @ weight
        if gathering:
            gathering.wait()
        if not HCOM:
            to_x, reducing = reduce(to_whole, async_op=True)
        to_weight = upstream.t() @ whole
        if reducing:
            reducing.wait()
        return to_x, to_weight


class Row(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return torch_npu.npu_mm_reduce_scatter_base(x, weight.t(), HCOM, tp) if HCOM else reduce(x @ weight.t())[0]

    @staticmethod
    def backward(ctx, upstream):
        x, weight = ctx.saved_tensors
        to_x, whole = gather_and_multiply(upstream, weight)
        return to_x, whole.t() @ x


class Summed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: reduce(x.clone())[0])
    backward = staticmethod(lambda ctx, upstream: gather(upstream)[0])


def own_words(tokens, count):
    """As rows of this rank's part of the vocabulary, and which of them are another's."""
    rows = tokens - tp_rank * count
    foreign = (rows < 0) | (rows >= count)
    return rows * ~foreign, foreign


class CrossEntropy(torch.autograd.Function):
    """Over a split vocabulary, in fp32."""

    @staticmethod
    def forward(ctx, logits, target):
        def across(x, op=dist.ReduceOp.SUM):
            if tp > 1:
                dist.all_reduce(x, op, TP)
            return x

        logits = logits - across(logits.max(-1).values, dist.ReduceOp.MAX)[:, None]
        words, foreign = own_words(target, logits.shape[1])
        chosen = across(logits.gather(1, words[:, None])[:, 0].masked_fill(foreign, 0))
        total = across(logits.exp_().sum(-1))
        ctx.save_for_backward(logits.div_(total[:, None]), words, foreign)
        return total.log() - chosen

    @staticmethod
    def backward(ctx, upstream):
        softmax, words, foreign = ctx.saved_tensors
        return softmax.scatter_add_(1, words[:, None], foreign.float()[:, None] - 1).mul_(upstream[:, None]), None


def matrix(rows, columns):
    return nn.Parameter(torch.empty(rows, columns, dtype=torch.bfloat16, device="npu").normal_(std=0.02))


def scales():
    return nn.Parameter(torch.ones(args.hidden, dtype=torch.bfloat16, device="npu"))


angles = torch.outer(torch.arange(args.seq), 1e4 ** -torch.arange(0, 1, 2 / args.head_size)).repeat(1, 2)
ANGLES = angles.view(args.seq, 1, 1, -1).npu()
CAUSAL = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)


def rotate(x):
    """As in Megatron, the angles need not cover the whole head."""
    turned, rest = x[..., : ANGLES.shape[-1]], x[..., ANGLES.shape[-1] :]
    return torch.cat([torch_npu.npu_rotary_mul(turned, ANGLES.cos().to(x.dtype), ANGLES.sin().to(x.dtype)), rest], -1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = scales(), scales()
        self.qkv = matrix((args.heads + 2 * args.kv_heads) * args.head_size // tp, args.hidden)
        self.out = matrix(args.hidden, args.heads * args.head_size // tp)
        self.gate_and_up, self.down = matrix(2 * args.ffn // tp, args.hidden), matrix(args.hidden, args.ffn // tp)

    def attend(self, mixed):
        size, lead = args.head_size, (args.seq, args.micro_batch)
        q, k, v = mixed.view(*lead, args.kv_heads // tp, -1).split([args.heads // args.kv_heads * size, size, size], 3)
        q, k, v = (each.reshape(*lead, -1) for each in (rotate(q.reshape(*lead, -1, size)), rotate(k), v))
        attended = torch_npu.npu_fusion_attention(
            q, k, v, args.heads // tp, "SBH", atten_mask=CAUSAL, scale=size**-0.5, sparse_mode=2
        )
        return attended[0].flatten(0, 1)

    def forward(self, x):
        mixed = Column.apply(torch_npu.npu_rms_norm(x, self.attention_norm)[0], self.qkv)
        x = x + Row.apply(self.attend(mixed), self.out)
        wide = Column.apply(torch_npu.npu_rms_norm(x, self.mlp_norm)[0], self.gate_and_up)
        return x + Row.apply(torch_npu.npu_swiglu(wide), self.down)


def own_layers():
    if args.stage_layers:
        return int(args.stage_layers.split(",")[stage])
    last = args.layers if pp == 1 else args.last_stage_layers or args.layers // pp
    return last if is_last else (args.layers - last + stage) // (pp - 1)


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        words = -(-args.vocab // (128 * tp)) * 128
        self.embedding = matrix(words, args.hidden) if is_first else None
        self.layers = nn.ModuleList(Layer() for _ in range(own_layers()))
        if is_last:
            self.norm = scales()
            self.head = self.embedding if args.tied and is_first else matrix(words, args.hidden)

    def forward(self, x, tokens):
        if is_first and tp > 1:
            words, foreign = own_words(tokens[:-1].flatten(), len(self.embedding))
            x = Summed.apply(nn.functional.embedding(words, self.embedding).masked_fill(foreign[:, None], 0))
        elif is_first:
            x = nn.functional.embedding(tokens[:-1].flatten(), self.embedding)
        for index, layer in enumerate(self.layers):
            x = checkpoint(layer, x, use_reentrant=True) if index < args.recompute else layer(x)
        if not is_last:
            return x
        logits = Column.apply(torch_npu.npu_rms_norm(x, self.norm)[0], self.head)
        return CrossEntropy.apply(logits.float(), tokens[1:].flatten()).mean()


def accumulate(weight):
    weight.main_grad.add_(weight.grad)
    weight.grad = None


class Optimizer:
    """Weights and gradients each lie in one buffer. AdamW steps an fp32 copy of this rank's share."""

    def __init__(self, model):
        self.model, weights = model, list(model.parameters())
        sizes = [weight.numel() for weight in weights]
        sizes.append(-sum(sizes) % dp)
        self.weights = torch.zeros(sum(sizes), dtype=torch.bfloat16, device="npu")
        self.gradients = torch.zeros(sum(sizes), device="npu")
        for weight, place, gradient in zip(
            weights, self.weights.split(sizes), self.gradients.split(sizes), strict=False
        ):
            weight.data, weight.main_grad = place.view_as(weight).copy_(weight.data), gradient.view_as(weight)
            weight.register_post_accumulate_grad_hook(accumulate)
        self.is_sharded = args.sharded_optimizer and dp > 1
        self.master = self.share(self.weights).float()
        self.master.grad = self.share(self.gradients)
        self.adamw = torch.optim.AdamW([self.master], lr=1e-3, fused=True)

    def share(self, buffer):
        return buffer.chunk(dp)[replica] if self.is_sharded else buffer

    def step(self):
        if splits_sequence:  # each rank has seen only its tokens
            norms = [weight.main_grad for weight in self.model.parameters() if weight.dim() == 1]
            dist.all_reduce(summed := torch.stack(norms), group=TP)
            torch._foreach_copy_(norms, summed.unbind())
        if ENDS and (is_first or is_last):
            dist.all_reduce((self.model.embedding if is_first else self.model.head).main_grad, group=ENDS)
        if self.is_sharded:
            dist.reduce_scatter_tensor(self.master.grad, self.gradients.div_(dp), group=DP)
        elif dp > 1:
            dist.all_reduce(self.gradients.div_(dp), group=DP)
        dist.all_reduce(square := self.master.grad.norm() ** 2)
        self.master.grad.mul_((square / (1 if self.is_sharded else dp)).rsqrt().clamp(max=1))
        self.adamw.step()
        self.share(self.weights).copy_(self.master)
        if self.is_sharded:
            dist.all_gather_into_tensor(self.weights, self.share(self.weights), DP)
        self.gradients.zero_()


def swap(neighbour, sent=None, receives=False):
    """With the stage before or after."""
    if not 0 <= neighbour < pp or (sent is None and not receives):
        return None
    peer, rows = int(grid[neighbour, replica, tp_rank]), args.seq * args.micro_batch // (tp if splits_sequence else 1)
    got = torch.empty(rows, args.hidden, dtype=torch.bfloat16, device="npu") if receives else None
    calls = [(dist.isend, sent), (dist.irecv, got)]
    for work in dist.batch_isend_irecv([dist.P2POp(call, each, peer, PP) for call, each in calls if each is not None]):
        work.wait()
    torch.npu.synchronize()
    return got


def train_step(model, batches):
    waiting, losses, count = [], [], len(batches)

    def forward(x):
        tokens = batches.pop().npu(non_blocking=True) if is_first or is_last else None
        waiting.append((x, y := model(None if is_first else x.requires_grad_(), tokens)))
        if is_last:
            assert not y.isnan(), "the loss is not a number"
            dist.all_reduce(mean := y.detach() / dp, group=DP)
            losses.append(mean)
        return y.detach()

    def backward(upstream):
        x, y = waiting.pop(0)
        (y / count).backward() if is_last else y.backward(upstream)
        return None if is_first else x.grad

    ahead = min(pp - 1 - stage, count)
    for _ in range(ahead):
        swap(stage + 1, forward(swap(stage - 1, receives=True)))
    x = swap(stage - 1, receives=count > ahead)
    for left in reversed(range(count - ahead)):
        x = swap(stage - 1, backward(swap(stage + 1, forward(x), receives=True)), receives=left > 0)
    for _ in range(ahead):
        swap(stage - 1, backward(swap(stage + 1, receives=True)))
    return torch.stack(losses).mean() if is_last else None


torch.manual_seed(stage * tp + tp_rank)
model = Stage()
if ENDS and (is_first or is_last):
    dist.broadcast((model.embedding if is_first else model.head).data, int(grid[0, replica, tp_rank]), ENDS)
optimizer = Optimizer(model)
shape = args.global_batch // (dp * args.micro_batch), args.seq + 1, args.micro_batch
data = torch.randint(args.vocab, shape, generator=torch.Generator().manual_seed(replica)).pin_memory()
for step in range(args.steps):
    loss = train_step(model, list(data))
    optimizer.step()
    if is_last and (replica, tp_rank) == (0, 0):
        print(f"step {step}: loss {loss.item():.4f}")
    torch.npu.synchronize()
dist.destroy_process_group()
