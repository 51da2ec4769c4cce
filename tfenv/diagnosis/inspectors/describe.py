"""Run by the inspected Python, of any version, to say where it looks for packages. It imports none of them."""

import json
import os
import site
import sys
import sysconfig

if __name__ == "__main__":
    marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    facts = {
        "version": ".".join(map(str, sys.version_info[:3])),
        "bits": 64 if sys.maxsize > 1 << 32 else 32,
        "platform": sysconfig.get_platform(),
        "executable": sys.executable,
        "prefix": sys.prefix,
        "path": sys.path[1:],
        "managed": sys.prefix == getattr(sys, "base_prefix", sys.prefix) and os.path.exists(marker),
        "user_base": getattr(site, "USER_BASE", None),
    }
    sys.stdout.write("\ntfenv:" + json.dumps(facts) + "\n")
