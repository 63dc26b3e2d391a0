-- A meter is stored as its last expiry, its limit, its first expiry, its totals
-- (spent, held, extra), and its unordered slots. A slot is an expiry and the same
-- three amounts. Only the current slot is unpacked; the others stay in `otherSlots`.
-- An unpacked meter is an array: script.go turns each m.name into its index, and
-- defines the constants that the scripts do not.
local pack, unpackStruct, sub = struct.pack, struct.unpack, string.sub
local now

-- recomputeTotals removes the expired slots of m and sums the others.
local function recomputeTotals(m)
  if m.expires <= now then
    m.expires, m.slotSpent, m.slotHeld, m.slotExtra = 0, 0, 0, 0
  end
  m.firstExpiry = m.expires > 0 and m.expires or MAX_AMOUNT
  m.spent, m.held, m.extra = m.slotSpent, m.slotHeld, m.slotExtra
  local liveSlots = {}
  for offset = 1, #m.otherSlots, 32 do
    local expires, spent, held, extra = unpackStruct(SLOT_FORMAT, m.otherSlots, offset)
    if expires > now then
      liveSlots[#liveSlots + 1] = sub(m.otherSlots, offset, offset + 31)
      m.firstExpiry = math.min(m.firstExpiry, expires)
      m.spent, m.held, m.extra = m.spent + spent, m.held + held, m.extra + extra
    end
  end
  m.spent, m.held, m.extra = math.min(m.spent, MAX_AMOUNT), math.min(m.held, MAX_AMOUNT), math.min(m.extra, MAX_AMOUNT)
  m.otherSlots = table.concat(liveSlots)
end

local function decodeMeter(value)
  if not value then return {0, 0, MAX_AMOUNT, 0, 0, 0, 0, 0, 0, 0, ''} end
  local m = {unpackStruct(METER_FORMAT, value)}
  m.otherSlots = #value > 80 and sub(value, 81) or ''
  if m.firstExpiry <= now then recomputeTotals(m) end
  return m
end

local function encodeMeter(m)
  return pack(METER_FORMAT, m.lastExpiry, m.limit, m.firstExpiry, m.spent, m.held, m.extra,
    m.expires, m.slotSpent, m.slotHeld, m.slotExtra) .. m.otherSlots
end

-- chargeMeter adds spent, held and extra, which may be negative, to the slot that was
-- current at `time`, unless that slot has expired. A fixed window ends at `expires`;
-- a rolling window has the length `span`.
local function chargeMeter(m, time, expires, span, spent, held, extra)
  if span > 0 then
    local step = span < 60 and 1 or (span - span % 60) / 60
    expires = time - time % step + step + span
  end
  if expires <= now then return end

  if expires ~= m.expires then
    local otherSlots, packedExpiry, offset = m.otherSlots, pack('<d', expires), 0
    if m.expires > 0 then otherSlots = pack(SLOT_FORMAT, m.expires, m.slotSpent, m.slotHeld, m.slotExtra) .. otherSlots end
    repeat offset = string.find(otherSlots, packedExpiry, offset + 1, true) until not offset or offset % 32 == 1
    if offset then
      m.expires, m.slotSpent, m.slotHeld, m.slotExtra = unpackStruct(SLOT_FORMAT, otherSlots, offset)
      m.otherSlots = sub(otherSlots, 1, offset - 1) .. sub(otherSlots, offset + 32)
    else
      m.expires, m.slotSpent, m.slotHeld, m.slotExtra, m.otherSlots = expires, 0, 0, 0, otherSlots
      m.firstExpiry, m.lastExpiry = math.min(m.firstExpiry, expires), math.max(m.lastExpiry, expires)
    end
  end

  local slotSpent, slotHeld = m.slotSpent + spent, m.slotHeld + held
  spent, held = m.spent + spent, m.held + held
  if extra == 0 and slotSpent >= 0 and slotHeld >= 0 and spent < MAX_AMOUNT and held < MAX_AMOUNT
    and m.spent < MAX_AMOUNT and m.held < MAX_AMOUNT then
    m.slotSpent, m.slotHeld, m.spent, m.held = slotSpent, slotHeld, spent, held
  else -- rare: a limit increase, or a total that saturates
    local function clampAmount(amount) return math.max(math.min(amount, MAX_AMOUNT), 0) end
    m.slotSpent, m.slotHeld, m.slotExtra = clampAmount(slotSpent), clampAmount(slotHeld), clampAmount(m.slotExtra + extra)
    recomputeTotals(m)
  end
end

