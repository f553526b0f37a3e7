"""Progress bars that leave no thread behind."""

import tqdm as library


class tqdm(library.tqdm):  # type: ignore[type-arg]
    monitor_interval = 0
