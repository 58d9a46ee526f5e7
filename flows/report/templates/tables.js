// Lets each table of the report be searched, sorted and filtered. A cell is only ever set as text.
const FIRST_ROWS = 10;
const MORE_ROWS = 200;
const STATUSES = ["known", "possible", "no"];
const texts = new Intl.Collator(undefined, { numeric: true });

// Two numbers that are one double are told apart by their digits.
const byNumber = (a, b) => a - b || (a < 0 && b < 0 ? -1 : 1) * texts.compare(a, b);
const byStatus = (a, b) => STATUSES.indexOf(a) - STATUSES.indexOf(b) || texts.compare(a, b);
const ORDERS = { n: byNumber, status: byStatus };

for (const box of document.querySelectorAll(".rows")) {
  const rows = JSON.parse(box.querySelector("script").textContent);
  const headers = [...box.querySelectorAll("th")];
  const names = headers.map((header) => header.textContent);
  const search = box.querySelector("input");
  const view = box.querySelector("select");
  const statuses = [...box.querySelectorAll("[role=group] button")];
  const paging = box.querySelector(".paging");
  let sorted = rows;
  let status = "";
  let shown = FIRST_ROWS;

  const drawRow = (row) => {
    const line = document.createElement("tr");
    row.forEach((text, column) => {
      const cell = line.insertCell();
      cell.className = headers[column].className;
      cell.dataset.label = names[column];
      cell.textContent = text;
      if (text === null) cell.dataset.null = "";
      else if (cell.className === "status") cell.dataset.status = text;
    });
    return line;
  };

  const draw = (most = FIRST_ROWS) => {
    const words = (search?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const [statusAt, viewAt] = ["status", "world_view"].map((name) => names.indexOf(name));
    const found = sorted.filter(
      (row) =>
        (!status || row[statusAt] === status) &&
        (!view?.value || row[viewAt] === view.value) &&
        words.every((word) => row.some((text) => text?.toLowerCase().includes(word))),
    );
    shown = Math.min(most, found.length);
    box.querySelector("tbody").replaceChildren(...found.slice(0, shown).map(drawRow));
    const total = `${found.length.toLocaleString("en")} row${found.length === 1 ? "" : "s"}`;
    paging.firstChild.textContent = shown < found.length ? `${shown} of ${total}` : total;
    paging.lastChild.hidden = shown === found.length;
    paging.hidden = shown === rows.length && shown <= FIRST_ROWS;
  };

  headers.forEach((header, column) =>
    header.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      const order = ORDERS[header.className] ?? texts.compare;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      // Nulls go last either way.
      sorted = [...sorted].sort(({ [column]: a }, { [column]: b }) =>
        a === null || b === null ? (a === null) - (b === null) : sign * order(a, b),
      );
      draw(Math.max(shown, FIRST_ROWS));
    }),
  );
  for (const button of statuses) {
    button.addEventListener("click", () => {
      for (const other of statuses) other.ariaPressed = String(other === button);
      status = button.value;
      draw();
    });
  }
  for (const field of [search, view]) field?.addEventListener("input", () => draw());
  paging.lastChild.addEventListener("click", () => draw(shown + MORE_ROWS));
  box.querySelector(".tools")?.removeAttribute("hidden");
  draw();
}
