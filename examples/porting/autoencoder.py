"""A Lightning module, written for CUDA."""

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.set_float32_matmul_precision("high")
torch.manual_seed(0)
on_gpu = torch.cuda.is_available()


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 8), nn.Tanh(), nn.Linear(8, 32))

    def training_step(self, batch, step):
        weights = torch.asarray([0.5, 1.5] * 16, device="cuda" if on_gpu else "cpu")
        if on_gpu:
            torch.cuda.nvtx.mark("forward")
        loss = F.mse_loss(self.layers(batch) * weights, batch * weights)
        self.log("loss", loss)
        print(f"step {step}: loss {loss.item():.4f}")
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.03, fused=True)


trainer = lightning.Trainer(
    accelerator="gpu" if on_gpu else "cpu",
    devices=1,
    precision="16-mixed" if on_gpu else 32,
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Autoencoder(), DataLoader(torch.randn(96, 4) @ torch.randn(4, 32), batch_size=16))
