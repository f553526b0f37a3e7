"""Parse CSV lines in Python, then train the textbook MLP with a DataLoader."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def read(path):
    labels, images = [], []
    with Path(path).open() as file:
        next(file)
        for line in file:
            label, *pixels = line.split(",")
            labels.append(int(label))
            images.append([float(pixel) / 255 for pixel in pixels])
    return torch.tensor(images), torch.tensor(labels)


def main(train_path, test_path):
    loader = DataLoader(TensorDataset(*read(train_path)), 64, shuffle=True)
    test_images, test_labels = read(test_path)
    net = nn.Sequential(
        *(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()),
        *(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for _ in range(10):
        total = 0.0
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(total / len(loader))
    print((net(test_images).argmax(1) == test_labels).float().mean().item())


if __name__ == "__main__":
    main(*sys.argv[1:])
