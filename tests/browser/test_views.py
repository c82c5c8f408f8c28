"""Every view is drawn, and fits its window, in every browser."""

import pytest

from harness import REPOSITORY


@pytest.mark.also_in("firefox", "webkit")
def test_every_view(spectrad, browse):
    daemon = spectrad.serve(config="""
        [source.main]
        input = demo
        rate = 16000
        channels = 8
        calibration = 100
        keep_overview = 1d
        [rule.loud]
        above = 60
    """)
    browse("views.js", daemon, REPOSITORY / "docs/images/card.png")
