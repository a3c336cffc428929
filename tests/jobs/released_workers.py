"""Print the second pass of a loader whose persistent workers draw random numbers.

Given a file, it skips the first pass. The file has the position after that pass, as version 0.1 stored it.
"""

import sys

import torch


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.randint(1000, ()).item()


def make_loader():
    torch.manual_seed(0)
    return torch.utils.data.DataLoader(Noise(), batch_size=2, num_workers=1, persistent_workers=True)


if __name__ == "__main__":
    from trainguard._state.loader_position import Position

    position = Position(make_loader())
    if sys.argv[1:]:
        assert position.restore(torch.load(sys.argv[1], weights_only=False)) == []
    else:
        list(position)
    print(torch.cat(list(position)).tolist())
