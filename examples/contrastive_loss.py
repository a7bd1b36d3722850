"""Learns an embedding of scikit-learn's digits with a contrastive loss on `torch.cdist`.

Apart from `calipers.enable()` it is plain PyTorch. Such a loss pulls pairs together, and close
pairs are the ones whose distances stock's matrix product gets wrong.
"""

import torch
from sklearn.datasets import load_digits

import calipers

calipers.enable()

pixels, digits = load_digits(return_X_y=True)
images, labels = torch.tensor(pixels / 16).float(), torch.tensor(digits)
train, test = slice(0, None, 2), slice(1, None, 2)

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
for step in range(101):
    batch = torch.randint(len(images[train]), (128,))
    embedded, classes = network(images[train][batch]), labels[train][batch]
    distances = torch.cdist(embedded, embedded)
    # Digits of one class should coincide, and the others lie at least 1 apart.
    loss = torch.where(classes[:, None] == classes, distances, (1 - distances).relu())
    optimiser.zero_grad()
    loss.square().mean().backward()
    optimiser.step()
    if step % 25 == 0:
        with torch.no_grad():
            nearest = torch.cdist(network(images[test]), network(images[train])).argmin(1)
        right = (labels[train][nearest] == labels[test]).float().mean()
        print(f"step {step:3}: {right:.1%} of unseen digits are nearest to one of their class")
