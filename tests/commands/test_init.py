"""What `init` does when the forge that it asks about a URL sets a rate limit."""

import pytest

from mirrorbot.commands.init import first_config
from mirrorbot.config.values import Addresses
from mirrorbot.errors import RateLimitedError
from tests.support.http import Handler, serving


class Limiting(Handler):
    """Sets a limit on the path `.limited`, and has nothing elsewhere."""

    def do_GET(self):
        self.reply(429 if self.path.startswith(self.server.limited) else 404)


@pytest.mark.parametrize("limited", ["/acme/app/info/refs", "/acme/api/v1/version"])
def test_limit_is_an_error_and_no_sign_that_the_url_is_an_owners(limited):
    with serving(Limiting, limited=limited) as server, pytest.raises(RateLimitedError):
        first_config([f"{server.url}/acme/app"], "gitea", Addresses())
