"""What the routes take and give."""

import io
import json
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse
from PIL import Image

from ppcore.ui.project import Project

_LOSSLESS_UP_TO = 500_000  # pixels; small photos are zoomed far enough to show JPEG's blocks


async def _project(request: Request) -> Project:
    return request.app.state.project


Opened = Annotated[Project, Depends(_project)]


class Json(JSONResponse):
    """In ASCII, since a file's name need not be Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def picture(pixels: Any, *, is_exact: bool = False) -> Response:
    """Decoded by ppcore and not by the browser, so that it is the very picture that training sees."""
    encoded, image = io.BytesIO(), Image.fromarray(pixels)
    kind = "png" if is_exact and image.width * image.height <= _LOSSLESS_UP_TO else "jpeg"
    image.save(encoded, kind, quality=95 if is_exact else 85, compress_level=1)
    headers = {"Cache-Control": "private, max-age=86400"}  # its address changes with the file
    return Response(encoded.getvalue(), headers=headers, media_type=f"image/{kind}")
