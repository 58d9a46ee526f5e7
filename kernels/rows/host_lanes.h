// Packs rows that are still open into the lanes of one tile, so that no work goes to settled rows.

// Some rows of a chunk, a bit for each, which are taken in order.
struct Queue {
  const u64* rows;
  u64 first_word, words;  // the chunk's place in the round
  u64 next = 0, left = 0;

  // Moves on to a word with rows left, and says whether there is one.
  KENFLOW_INLINE bool has_rows() {
    while (!left && next < words) left = rows[next++];
    return left;
  }
};

// Says which rows of one word of a chunk went to which lanes of one word of the tile.
struct Move {
  u64 from, to;
  BitPicker rows, lanes;

  KENFLOW_INLINE u64 to_lanes(u64 word) const { return lanes.spread(rows.pack(word)); }
  KENFLOW_INLINE u64 to_rows(u64 word) const { return rows.spread(lanes.pack(word)); }
};

class Lanes {
 public:
  Plane* const box;  // for each literal of a test, where it may hold in the lane's whole box
  u32* const rows;   // for each lane, its row within the chunk
  Move* const moves;
  u64 move_count = 0;

  Lanes(const Round& round, Arena& arena)
      : box(arena.take<Plane>(2 * round.node_count)),
        rows(arena.take<u32>(kLanes)),
        moves(arena.take<Move>(kLanes)),
        round_(round),
        planes_{arena.take<u32>(round.planes)},
        generated_(arena.take<Plane>(round.planes)),
        ends_(arena.take<Intervals>(round.variable_slots)) {}

  // Lists the planes that a cone reads, and gives lanes that will hold no row harmless numbers.
  void prepare(const Cone& cone) {
    planes_.count = 0;
    for (const u32 number : cone.variables) {
      const Variable& variable = round_.variables[number];
      const Column& column = round_.columns[number];
      const u64 count = 1 + variable.digits * (column.has_ends() ? 2 : 1);
      for (u64 plane = 0; plane < count; ++plane) planes_.add(column.first_plane + plane);
      if (variable.slot != kNoSlot) fill(ends_[variable.slot], 1, 1);
    }
  }

  // Moves the next rows into the free lanes, with what a cone reads. Returns the lanes it filled.
  Plane take(Queue& queue, const Plane& free, const Cone& cone) {
    const Plane taken = plan_moves(queue, free);
    for (const u32 plane : planes_) generated_[plane] &= ~free;
    for (u64 at = 0; at < move_count; ++at) move_planes(moves[at], queue.first_word);
    expand(round_, cone, generated_, box);
    for (const u32 number : cone.variables) read_ends(number, taken, 64 * queue.first_word);
    return taken;
  }

  const Plane& blanks(u32 variable) const {
    return generated_[round_.columns[variable].first_plane];
  }

  // The ends of a variable that is computed with. They have not been widened.
  const Intervals& ends(u32 variable) const { return ends_[round_.variables[variable].slot]; }

 private:
  Plane plan_moves(Queue& queue, const Plane& free) {
    Plane taken{};
    move_count = 0;
    for (u64 word = 0; word < kPlaneWords; ++word) {
      for (u64 room = free.words()[word]; room && queue.has_rows();) {
        const u64 had_rows = queue.left, had_room = room, from = queue.next - 1;
        for (; room && queue.left; room &= room - 1, queue.left &= queue.left - 1) {
          rows[64 * word + lowest_bit(room)] = 64 * from + lowest_bit(queue.left);
        }
        moves[move_count++] = {from, word, BitPicker(had_rows ^ queue.left),
                               BitPicker(had_room ^ room)};
        taken.words()[word] |= had_room ^ room;
      }
    }
    return taken;
  }

  KENFLOW_INLINE void move_planes(const Move move, u64 first_word) const {
    const u64 word = first_word + move.from, tile = word / kPlaneWords;
    const u64* from = round_.tile_planes(tile) + word % kPlaneWords;
    const u64 stride = round_.tile_words(tile);
    Word* to = generated_->words() + move.to;
    for (const u64 plane : planes_) to[plane * kPlaneWords] |= move.to_lanes(from[plane * stride]);
  }

  void read_ends(u32 number, const Plane& taken, u64 first_row) {
    const Variable& variable = round_.variables[number];
    if (variable.slot == kNoSlot) return;
    const Column& column = round_.columns[number];
    Intervals& ends = ends_[variable.slot];
    each_lane(taken & ~blanks(number), [&](u64 lane) {
      const double value = cell_at(column, first_row + rows[lane]);
      ends.set(lane, value, value);
    });
    each_lane(taken & blanks(number), [&](u64 lane) {
      const u64 row = first_row + rows[lane];
      ends.set(lane, low_end(variable, column, row), high_end(variable, column, row));
    });
  }

  const Round& round_;
  Numbered planes_;
  Plane* const generated_;
  Intervals* const ends_;
};
