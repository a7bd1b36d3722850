"""Moves the points of a sphere onto a torus, by gradient descent on the Chamfer loss."""

import torch

import calipers

torch.manual_seed(0)
around, across = 2 * torch.pi * torch.rand(2, 5000)
radius = 2 + 0.5 * across.cos()
torus = torch.stack([radius * around.cos(), radius * around.sin(), 0.5 * across.sin()], 1)

cloud = torch.nn.functional.normalize(torch.randn(3000, 3)).requires_grad_()
optimiser = torch.optim.Adam([cloud], lr=0.03)
for step in range(201):
    optimiser.zero_grad()
    loss = calipers.chamfer(cloud, torus)
    loss.backward()
    optimiser.step()
    if step % 50 == 0:
        print(f"step {step:3}: loss {loss.item():.5f}")
